// Many threads at once in the recorder, the sampler and the shared memory. Written for ThreadSanitizer, but each test
// also has an answer that a lost or doubled update would change.
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <set>
#include <thread>

#include "analysis/laps/summary.h"
#include "collect/ipc/shared_segment.h"
#include "collect/sampler/profile.h"
#include "collect/session/recorder.h"
#include "format/event_rows.h"
#include "format/tables.h"
#include "support.h"

namespace laptime {
namespace {

constexpr int kStressThreads = 6;

// Runs `work(thread)` on each thread, and `meanwhile` over and over on one more until they are done.
template <typename Work, typename Meanwhile>
void contend(const Work& work, const Meanwhile& meanwhile) {
  const std::jthread observer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      meanwhile();
      std::this_thread::yield();
    }
  });
  std::vector<std::jthread> workers;
  workers.reserve(kStressThreads);
  for (int thread = 0; thread < kStressThreads; ++thread) workers.emplace_back(work, thread);
}

std::string start_stressed_recording(const std::string& path) {
  SessionOptions options;
  options.path = path;
  options.interval = kMillisecond;
  options.monitor_program = LAPTIME_MONITOR;
  return Recorder::instance().start(options).path;
}

TEST(RecorderStress, NoLapIsLostWhileOtherRecordingsStartSyncAndStop) {
  constexpr int kPasses = 300;
  const Scratch scratch;
  Recorder& recorder = Recorder::instance();
  const std::string path = start_stressed_recording(scratch / "whole.lap");
  int others = 0;
  contend(
      [&](int thread) {
        const std::string name = std::to_string(thread);
        for (int pass = 0; pass < kPasses; ++pass) {
          const LapId outer = recorder.begin({lap_kind::kRegion, "outer"});
          recorder.end(recorder.begin({lap_kind::kRegion, name, std::nullopt, outer}), lap_status::kOk);
          recorder.end(outer, lap_status::kOk);
        }
      },
      [&] {
        const std::string other = start_stressed_recording(scratch / fmt::format("{}.lap", ++others));
        recorder.sync(path);
        recorder.series();
        recorder.take_messages();
        recorder.stop(other, lap_status::kOk);
      });
  recorder.stop(path, lap_status::kOk);

  const Recording recording(path);
  const Summary summary = summarize(recording);
  EXPECT_THAT(summary.lost, testing::IsEmpty());
  std::map<std::string, int> finished;
  for (const Lap& lap : summary.laps)
    finished[std::string(lap.name.value_or(""))] += lap.status == lap_status::kOk ? 1 : 0;
  EXPECT_EQ(finished["outer"], kStressThreads * kPasses);
  for (int thread = 0; thread < kStressThreads; ++thread) EXPECT_EQ(finished[std::to_string(thread)], kPasses);
}

// An interpreter in which every thread stands on the same line.
class OneLineScript : public ScriptStacks {
 public:
  Address this_thread() const override { return 1; }
  StackHead read(Address /*thread*/, PageReader& /*memory*/, std::span<CodeAddress> stack) const override {
    stack.front() = {1, 1};
    return {1, 0};
  }
  std::unordered_map<pid_t, Address> threads() const override { return {}; }
  SourceLine* locate(const CodeAddress& /*address*/, Nanos /*now*/) override { return &line_; }
  const std::string* scope_of(Address /*layer*/) const override { return nullptr; }
  Address interpreter_code() const override { return 0; }

 private:
  SourceLine line_{"work", "script.py", 7};
};

TEST(SamplerStress, ThreadsThatComeAndGoKeepTheirOperatorsAndTheirTime) {
  constexpr int kGenerations = 3;
  constexpr Nanos kWorkOfEach = 60 * kMillisecond;
  const Scratch scratch;
  const std::string path = start_stressed_recording(scratch / "profiled.lap");
  const std::shared_ptr<SharedSegment> segment = Recorder::instance().monitored_segment(path);
  segment->page().modes.begin(ModeKind::kProfile, encode_options(ProfileOptions{.rate = 2000}));
  Profile profile({.buffers = segment->map_buffers(),
                   .control = {segment, &segment->page().modes.profile},
                   .scripts = std::make_unique<OneLineScript>(),
                   .folders = {.laptime = {"/laptime/"}}});
  std::atomic<std::size_t> operators = 0;
  const auto work = [&](int thread) {
    const std::shared_ptr<EventTrack> track = profile.file()->add_track();
    while (thread_cpu_now() < kWorkOfEach) {
      HostSpan span;
      span.start = monotonic_now();
      span.name = profile.file()->add_text(fmt::format("operator {}", thread));
      span.thread = profile.file()->add_thread(gettid());
      while (monotonic_now() < span.start + kMillisecond / 10) {
      }
      span.length = monotonic_now() - span.start;
      add_host_span(*track, span);
      ++operators;
    }
  };
  for (int generation = 0; generation < kGenerations; ++generation) contend(work, [&] { profile.flush(); });
  EXPECT_THAT(profile.finish(), testing::IsEmpty());
  Recorder::instance().stop(path, lap_status::kOk);

  const Recording recording(path);
  std::size_t spans = 0;
  Nanos sampled = 0;
  for (const auto& stream : recording.streams()) {
    const ProcessTrace log = read_process_trace(*stream);
    spans += log.spans.size();
    for (const StackSample& sample : log.samples) sampled += sample.state == SampleState::kWaiting ? 0 : sample.weight;
  }
  EXPECT_EQ(spans, operators);
  // A thread is found only after it has begun.
  EXPECT_GT(sampled, kWorkOfEach * kGenerations * kStressThreads / 3);
  EXPECT_LT(sampled, read_clock(CLOCK_PROCESS_CPUTIME_ID).value_or(0));
}

TEST(SharedMemoryStress, ASeqlockReaderNeverSeesHalfOfAStore) {
  const std::shared_ptr<SharedSegment> segment = SharedSegment::create("unused.lap");
  Seqlock<DownsampledSeries>& shared = segment->page().series;
  DownsampledSeries written;
  std::atomic<int> torn = 0;
  contend(
      [&](int /*thread*/) {
        for (int whole = 0; whole < 2000;) {
          const std::optional<DownsampledSeries> seen = shared.load();
          if (!seen) continue;
          ++whole;
          torn += std::ranges::all_of(seen->all, [&](const Bucket& one) { return one.time == seen->since; }) ? 0 : 1;
        }
      },
      [&] {
        ++written.since;
        for (Bucket& bucket : written.all) bucket.time = written.since;
        shared.store(written);
      });
  EXPECT_EQ(torn, 0);
}

TEST(SharedMemoryStress, NoSlotIsGivenTwiceAndNoCountIsLost) {
  constexpr int kSlotsEach = 100;
  const std::shared_ptr<SharedSegment> segment = SharedSegment::create("unused.lap");
  SegmentHeader& page = segment->page();
  Usage one;
  one.*kUsageCounters.front() = 1;
  std::int64_t taken = 0;
  const auto take = [&] { taken += page.own_traffic.take().*kUsageCounters.front(); };
  contend(
      [&](int thread) {
        for (pid_t pid = 1 + thread * kSlotsEach; pid <= (thread + 1) * kSlotsEach; ++pid) {
          page.take_slot(pid);
          page.client_registry.admit(pid, Client::Kind::kProgram, std::to_string(pid));
          page.own_traffic.add(one);
        }
      },
      [&] {
        take();
        for (const Client& client : page.client_registry.all()) {
          if (client.kind != Client::Kind::kNone) {
            EXPECT_EQ(client.name.data(), std::to_string(client.pid));
          }
        }
      });
  take();
  std::set<pid_t> claimed;
  std::set<pid_t> admitted;
  for (const LapProcess& slot : page.lap_processes()) claimed.insert(slot.pid);
  for (const Client& client : page.client_registry.all()) admitted.insert(client.pid);
  EXPECT_EQ(taken, kStressThreads * kSlotsEach);
  EXPECT_THAT(claimed, testing::SizeIs(kStressThreads * kSlotsEach));
  EXPECT_EQ(admitted, claimed);
}

TEST(SharedMemoryStress, NobodyIsAdmittedBehindAMonitorThatCloses) {
  for (int round = 0; round < 200; ++round) {
    const auto client_registry = std::make_unique<ClientRegistry>();
    const auto anyone_present = [&] {
      return std::ranges::any_of(client_registry->all(), [](const Client& one) { return one.pid != 0 && !one.left; });
    };
    std::atomic<int> ready = 0;
    const auto meet = [&] {
      for (++ready; ready < 2;) std::this_thread::yield();
    };
    bool admitted = false;
    std::jthread newcomer([&] {
      meet();
      admitted = client_registry->admit(1, Client::Kind::kProgram) != nullptr;
    });
    meet();
    const bool closed = client_registry->close_unless(anyone_present);
    newcomer.join();
    ASSERT_FALSE(admitted && closed);
  }
}

}  // namespace
}  // namespace laptime
