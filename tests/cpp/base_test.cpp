#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "base/cpu_budget.h"
#include "base/file.h"
#include "base/identity.h"
#include "base/kernel_count.h"
#include "base/proc_stat.h"
#include "base/units.h"
#include "support.h"

namespace laptime {
namespace {

TEST(Text, KeysMatchOnlyWholeWordsAtTheStartOfALine) {
  constexpr std::string_view kText = "oom_kill_disable 0\ntotal_oom_kill 9\noom_kill 3\n";
  EXPECT_EQ(keyed_integer(kText, "oom_kill"), 3);
  EXPECT_EQ(keyed_integer(kText, "kill"), std::nullopt);
  EXPECT_EQ(keyed_kibibytes("VmRSS:\t  12 kB\n", "VmRSS:"), 12 * 1024);
}

TEST(Text, AnIntegerIsTheWholeText) {
  EXPECT_EQ(parse_integer(" -1\n"), -1);
  for (const char* text : {"", "max", "12 kB", "99999999999999999999"}) EXPECT_EQ(parse_integer(text), std::nullopt);
}

TEST(Text, TruncationKeepsWholeCharacters) {
  EXPECT_EQ(truncate_utf8("aéz", 2), "a");
  EXPECT_EQ(truncate_utf8("aéz", 3), "aé");
}

TEST(Text, PrintableTextCannotSteerATerminal) { EXPECT_EQ(printable("a\x1b[2J\nµ\xC2\x9B!"), "a [2J µ !"); }

TEST(Units, ThreeDigitsAndADashForUnknown) {
  EXPECT_EQ(format_bytes(0), "0 B");
  EXPECT_EQ(format_bytes(1.4 * 1024 * 1024 * 1024), "1.40 GiB");
  EXPECT_EQ(format_bytes(1023), "1.00 KiB");
  EXPECT_EQ(format_seconds(0.05), "50.0 ms");
  EXPECT_EQ(format_seconds(0.99999), "1.00 s");
  EXPECT_EQ(format_seconds(125), "2m 05s");
  EXPECT_EQ(format_seconds(7260), "2h 01m");
  EXPECT_EQ(format_joules(1234), "1.23 kJ");
  EXPECT_EQ(format_bytes(std::nullopt), "–");
}

TEST(PolledFile, SeesEachNewContentHoweverLong) {
  const Scratch scratch;
  PolledFile file(scratch / "value");
  EXPECT_EQ(file.read(), std::nullopt);
  for (const std::size_t size : {5, 100'000, 8192, 1}) {
    scratch.write("value", std::string(size, 'x'));
    EXPECT_EQ(file.read(), std::string(size, 'x'));
  }
}

TEST(GuardedDescriptor, LeavesAloneAFileThatTookItsNumber) {
  const Scratch scratch;
  const FileDescriptor users = FileDescriptor::open(scratch / "users", O_WRONLY | O_CREAT, 0600);
  int number = -1;
  {
    GuardedDescriptor ours(FileDescriptor::open(scratch / "ours", O_WRONLY | O_CREAT, 0600));
    number = ours.get();
    ASSERT_EQ(dup2(users.get(), number), number);
    EXPECT_EQ(ours.get(), -1);
  }
  EXPECT_EQ(close(number), 0);
}

TEST(ProcessIdentity, TellsALivingProcessFromAnEarlierOneWithItsPid) {
  ProcessIdentity identity = ProcessIdentity::of_this_process();
  EXPECT_EQ(identity.alive(), true);
  --identity.start_ticks;
  EXPECT_EQ(identity.alive(), false);
  identity.boot_id = "another machine";
  EXPECT_EQ(identity.alive(), std::nullopt);
}

TEST(CpuBudget, ACostlyTaskWaitsUntilItIsPaidFor) {
  CpuBudget budget(0.01, kMillisecond);
  ASSERT_TRUE(budget.allows(kSecond));
  budget.spend_on([] {
    for (const Nanos end = thread_cpu_now() + 11 * kMillisecond; thread_cpu_now() < end;) {
    }
  });
  EXPECT_FALSE(budget.allows(kSecond + 900 * kMillisecond));
  EXPECT_TRUE(budget.allows(60 * kSecond));
}

TEST(Units, ASmallShareIsNotShownAsNone) {
  EXPECT_EQ(format_percent(0.001), "<1%");
  EXPECT_EQ(format_percent(0), "0%");
  EXPECT_EQ(format_percent(std::nullopt), "–");
}

TEST(Processes, AScanFindsGrandchildren) {
  const Scratch machine;
  for (const auto& [pid, parent] : {std::pair(3, 9), {5, 1}, {9, 5}, {12, 1}}) {
    std::string stat = fmt::format("{} (a) S {}", pid, parent);
    for (int field = 5; field <= 52; ++field) stat += " 0";
    machine.write(fmt::format("proc/{}/stat", pid), stat);
  }
  EXPECT_THAT(scan_descendants(machine.root(), 5), testing::ElementsAre(9, 3));
}

}  // namespace
}  // namespace laptime
