#include <sys/syscall.h>

#include "base/random.h"
#include "base/units.h"
#include "collect/stacks/growth_splitter.h"
#include "collect/stacks/growth_witness.h"
#include "collect/stacks/sampling_pace.h"
#include "collect/stacks/stack_catalog.h"
#include "collect/stacks/stack_log.h"
#include "collect/stacks/thread_probe.h"
#include "format/growth_ledger.h"
#include "made_python.h"
#include "support.h"

namespace laptime {
namespace {

using testing::ElementsAre;
using testing::Pair;

constexpr std::string_view kMadeStack =
    "77 worker: In[7]%%time\nx = 1\nwork()\n:3 InteractiveShell.run_cell_magic:2 In[7]magic()\n:2 "
    "InteractiveShell.run_code:2 Thread._bootstrap:2";

TEST(RemotePython, EachLayoutAndHashTableGivesTheSameStack) {
  for (const int minor : {11, 12, 14}) {
    MadePython memory(minor);
    EXPECT_EQ(read_everything(memory), kMadeStack) << minor;
  }
}

TEST(RemotePython, AChainThatLoopsIsTorn) {
  MadePython memory(12);
  memory.put(memory.frames.front() + memory.layout.frame.previous, memory.frames.back());
  EXPECT_EQ(read_everything(memory), "77 ? torn:");
}

TEST(RemotePython, FramesThatNeverHoldStillAreDroppedAndTheirCallersKept) {
  MadePython memory(12);
  const Address code = memory.pointer(memory.frames[3] + memory.layout.frame.code);
  memory.before_read = [&](std::size_t read) {
    memory.put(memory.frames[3] + memory.layout.frame.code, code + (8 * read));
  };
  EXPECT_EQ(read_everything(memory),
            "77 worker torn: In[7]magic()\n:2 InteractiveShell.run_code:2 Thread._bootstrap:2");
}

TEST(RemotePython, DamagedMemoryCostsLittleToRead) {
  Random random(20);
  int unchanged = 0;
  for (int round = 0; round < (kIsSanitized ? 300 : 3000); ++round) {
    MadePython memory(std::array{11, 12, 14}.at(random.below(3)));
    std::string changes(12 * (1 + random.below(30)), '\0');
    for (char& byte : changes) byte = static_cast<char>(random.next());
    plan_damage(memory, changes);
    unchanged += read_everything(memory) == kMadeStack ? 1 : 0;
    ASSERT_LT(memory.bytes_asked, 64 * kMebibyte) << round;
  }
  EXPECT_GT(unchanged, 0);
}

TEST(RemotePython, TheProgramComesFirstAmongTheMappedFiles) {
  const std::string maps =
      "1000-2000 r--p 00000000 08:01 1 /lib/libpython3.12.so.1.0\n2000-3000 r-xp 00001000 08:01 1 "
      "/lib/libpython3.12.so.1.0\n"
      "4000-5000 r--p 00000000 08:01 2   /my env/blender\n6000-7000 r--p 00000000 08:01 3 /lib/libc.so.6\n";
  EXPECT_THAT(interpreter_candidates(maps, "/my env/blender"), ElementsAre(0x4000, 0x1000));
}

TEST(ThreadProbe, AWaitIsNamedByEitherOfTheKernelsWords) {
  const std::string futex = fmt::format("{} 0x7f00 0x189 0x0 ", SYS_futex);
  EXPECT_EQ(wait_named_by("", futex + "0x0 0x0"), ThreadWait::kLock);
  EXPECT_EQ(wait_named_by("futex_wait_queue", futex + "0x7ffc 0x0"), ThreadWait::kTimedLock);
  EXPECT_EQ(wait_named_by("futex_do_wait", ""), ThreadWait::kLock);
  EXPECT_EQ(wait_named_by("hrtimer_nanosleep", ""), ThreadWait::kSleep);
  EXPECT_EQ(wait_named_by("", fmt::format("{} 0x1", SYS_wait4)), ThreadWait::kChild);
  EXPECT_EQ(wait_named_by("anon_pipe_write", ""), ThreadWait::kPipeWrite);
  EXPECT_EQ(wait_named_by("", fmt::format("{} 0x7f00 0x1 0x7ffc 0x0", SYS_ppoll)), ThreadWait::kTimedInput);
  EXPECT_EQ(wait_named_by("ep_poll", ""), ThreadWait::kInput);
  EXPECT_EQ(wait_named_by("", "running"), ThreadWait::kUnknown);
}

TEST(StackCatalog, APickledFunctionIsFoundOnlyInTheCellThatDefinesIt) {
  const std::string_view cell = "import x\n@cached\ndef task(n):\n    return map(lambda a: a, n)\n";
  EXPECT_TRUE(defines_function(cell, "task", 2));
  EXPECT_TRUE(defines_function(cell, "task.<locals>.<lambda>", 4));
  EXPECT_FALSE(defines_function(cell, "task", 1));
  EXPECT_FALSE(defines_function(cell, "tas", 2));
  EXPECT_FALSE(defines_function(cell, "other.<locals>.<lambda>", 4));
}

std::map<StackId, std::int64_t> mebibytes_by_line(std::initializer_list<std::pair<StackId, std::int64_t>> samples) {
  GrowthSplitter splitter;
  GrowthLedger<StackId> ledger;
  for (const auto& [line, mebibytes] : samples) {
    for (const auto& change : splitter.add(0, line, /*is_running=*/true, mebibytes * kMebibyte))
      ledger.add(1, change.line, change.bytes / kMebibyte);
  }
  return ledger.peaks();
}

TEST(Growth, BetweenTwoLinesGoesToTheOneThatGrows) {
  EXPECT_THAT(mebibytes_by_line({{1, 10}, {1, 10}, {2, 30}, {2, 60}, {3, 70}, {3, 70}}), ElementsAre(Pair(2, 60)));
}

TEST(Growth, UnderNoSampledLineStaysOnNone) {
  EXPECT_THAT(mebibytes_by_line({{1, 10}, {1, 10}, {3, 90}, {3, 90}}), ElementsAre(Pair(0, 80)));
}

TEST(Growth, OfATemporaryCountsOnce) {
  EXPECT_THAT(mebibytes_by_line({{1, 0}, {1, 50}, {1, 0}, {1, 50}, {1, 0}}), ElementsAre(Pair(1, 50)));
}

TEST(Growth, AllChangesAddUpToNothingAtTheEnd) {
  Random random(3);
  GrowthSplitter splitter;
  std::int64_t sum = 0;
  splitter.add(0, 1, /*is_running=*/true, 0);
  for (int sample = 0; sample < 10'000; ++sample) {
    const auto bytes = static_cast<std::int64_t>(random.below(std::size_t{4} << 20));
    for (const auto& change : splitter.add(sample, static_cast<StackId>(random.below(3)), random.below(2) == 0, bytes))
      sum += change.bytes;
  }
  for (const auto& change : splitter.finish(0)) sum += change.bytes;
  EXPECT_EQ(sum, 0);
}

TEST(Growth, GoesToTheQuickLineThatWasCaughtAtIt) {
  GrowthWitness witness;
  const auto blamed = [&](Nanos time) {
    GrowthSplitter::Change change{time, 1, kMebibyte};
    witness.reassign(change);
    return change.line;
  };
  witness.add_look(0, 3, /*is_caught=*/true);
  for (Nanos time = 1; time < 10; ++time) witness.add_look(time, 1, /*is_caught=*/false);
  EXPECT_EQ(blamed(10), 1);
  witness.add_look(11, 2, /*is_caught=*/true);
  EXPECT_EQ(blamed(12), 2);
  EXPECT_FALSE(witness.wants_look(10 * kSecond));
  EXPECT_EQ(blamed(10 * kSecond), 1);
}

TEST(StackTable, PastItsLimitNewStacksKeepTheUsersLine) {
  TextPool texts;
  StackTable table([&](std::string_view text) { return texts.add(text); }, {});
  const auto line = [&](std::int64_t number) {
    SourceLine source{"f", "mine.py", number};
    return table.number_of(source, /*in_worker=*/false);
  };
  const std::array either{line(1), line(2)};
  Random random(1);
  std::vector<std::uint32_t> stack(250);
  for (int round = 0; round < 5000; ++round) {
    for (std::uint32_t& frame : stack) frame = either.at(random.below(2));
    table.add(stack, /*is_programs_main_thread=*/false);
  }
  stack.front() = line(7);
  const StackId innermost = table.add(stack, /*is_programs_main_thread=*/false).users_stack;
  const auto frames = table.take_frames();
  EXPECT_EQ(std::pair(frames.back().first, frames.back().second.line), std::pair(innermost, std::int64_t{7}));
  EXPECT_LT(frames.size(), 701'000);
}

struct WeightSink final : RowSink {
  void append(const Schema& schema, Nanos /*time*/, std::span<const Value> values) override {
    microseconds[values[schema.find("stack").value_or(0)].integer] +=
        values[schema.find("weight_us").value_or(0)].integer;
    ++rows;
  }
  std::map<std::int64_t, std::int64_t> microseconds;
  int rows = 0;
};

TEST(StackLog, RunsLoseNoTimeAndFewRowsHoldThem) {
  Random random(5);
  StackLog log;
  WeightSink sink;
  std::map<std::int64_t, std::int64_t> expected;
  StackId stack = 1;
  for (Nanos time = 0; time < 1000 * kSecond; time += 100 * kMillisecond) {
    if (random.below(100) == 0) stack = static_cast<StackId>(1 + random.below(4));
    log.add(1, {.time = time, .weight = 100 * kMillisecond, .stack = stack});
    expected[stack] += 100'000;
    if (random.below(3) == 0) log.write(sink, /*whole=*/false);
  }
  log.write(sink, /*whole=*/true);
  EXPECT_EQ(sink.microseconds, expected);
  EXPECT_LT(sink.rows, 500);
}

double mean_pause_s(Nanos age, Nanos cost, int busy) {
  SamplingPace pace(0);
  Nanos sum = 0;
  for (int sample = 0; sample < 2000; ++sample) sum += pace.pause(age, cost, 100 * kMillisecond, busy);
  return to_seconds(sum) / 2000;
}

TEST(SamplingPace, FallsWithAgeAndKeepsToItsBudget) {
  EXPECT_NEAR(mean_pause_s(kSecond, 20 * kMicrosecond, 1), 0.02, 0.001);
  EXPECT_NEAR(mean_pause_s(3600 * kSecond, 20 * kMicrosecond, 1), 0.1, 0.005);
  EXPECT_NEAR(0.030 / mean_pause_s(kSecond, 30 * kMillisecond, 500), 0.015, 0.001);
}

}  // namespace
}  // namespace laptime
