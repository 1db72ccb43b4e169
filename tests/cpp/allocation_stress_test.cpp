// The sampler's arithmetic, and its hooks under threads. The addresses are made up, and so of a GPU or small.
#include <gtest/gtest.h>

#include <bit>
#include <set>
#include <thread>

#include "collect/memory/allocation_gate.h"
#include "collect/memory/block_tracker.h"

namespace laptime {
namespace {

class NoScript final : public ScriptStacks {
 public:
  Address this_thread() const override { return 0; }
  StackHead read(Address /*thread*/, PageReader& /*memory*/, std::span<CodeAddress> /*stack*/) const override {
    return {};
  }
  std::unordered_map<pid_t, Address> threads() const override { return {}; }
  SourceLine* locate(const CodeAddress& /*address*/, Nanos /*now*/) override { return nullptr; }
  const std::string* scope_of(Address /*layer*/) const override { return nullptr; }
  Address interpreter_code() const override { return 0; }
};

class Allocations : public testing::Test {
 protected:
  void SetUp() override { set_tracker(&tracker); }
  void TearDown() override { set_tracker(nullptr); }

  static const void* block_at(Address number) { return std::bit_cast<const void*>(16 * number + 16); }
  static std::vector<PendingEvent> take_events() {
    std::vector<PendingEvent> events;
    with_tracker([&](BlockTracker& own) { events = own.take_events(); });
    return events;
  }
  static double weight_of(const std::vector<PendingEvent>& events) {
    double sum = 0;
    for (const PendingEvent& pending : events) sum += static_cast<double>(pending.event.weight);
    return sum;
  }

  AllocationSites sites{std::make_unique<NoScript>(), nullptr, {}, false};
  BlockTracker tracker{sites};
};

TEST_F(Allocations, WeightsAddUpToTheBytesWhateverTheSizes) {
  Random random(1);
  Address next = 0;
  for (const std::size_t largest : {4096UL, 100'000UL, 1UL << 20}) {
    double bytes = 0;
    while (bytes < 400e6) {
      const std::size_t size = 1 + random.below(largest);
      note_allocation(block_at(next++), size, Allocator::kMalloc);
      bytes += static_cast<double>(size);
    }
    EXPECT_NEAR(weight_of(take_events()), bytes, 0.04 * bytes) << largest;
  }
}

TEST_F(Allocations, AFullBufferIsCountedAndLeavesNoBlockBehind) {
  constexpr Address kBlocks = 70'000;
  for (Address number = 0; number < kBlocks; ++number) note_gpu_tensor(0, block_at(number), 1 << 20, 0);
  const std::size_t kept = take_events().size();
  EXPECT_GT(kBlocks, kept);
  EXPECT_EQ(tracker.take_lost(), kBlocks - kept);
  for (Address number = 0; number < kBlocks; ++number) note_gpu_tensor(0, block_at(number), -(1 << 20), 0);
  EXPECT_EQ(take_events().size(), kept);
}

TEST_F(Allocations, PagesThatAreGivenBackWereHeldUntilThen) {
  constexpr std::int64_t kBytes = 512 << 10;
  note_allocation(block_at(0), kBytes, Allocator::kMapping);
  measure_range(block_at(0), kBytes);
  const std::vector<PendingEvent> events = take_events();
  ASSERT_EQ(events.size(), 2);
  EXPECT_EQ(events[0].event.resident, kBytes);
  EXPECT_EQ(events[1].event.resident, 0);
}

TEST_F(Allocations, AFloodWidensTheIntervalUntilItIsOver) {
  Address next = 0;
  for (int poll = 0; poll < 10; ++poll) {
    for (int count = 0; count < 5000; ++count) note_gpu_tensor(0, block_at(next++), 1 << 20, 0);
    take_events();
    tracker.adapt_interval(10 * kMillisecond);
  }
  EXPECT_GT(tracker.interval(), 2 << 20);
  for (int poll = 0; poll < 100; ++poll) tracker.adapt_interval(40 * kMillisecond);
  EXPECT_EQ(tracker.interval(), BlockTracker::kFinestInterval);
}

TEST_F(Allocations, EachSampleOfEachThreadIsFreedOnce) {
  constexpr Address kThreads = 4;
  std::atomic<Address> finished = 0;
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (Address thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&finished, thread] {
      for (Address round = 0; round < 20'000; ++round) {
        const void* block = block_at(round % 7 * kThreads + thread);
        void* moved = std::bit_cast<void*>(address_of(block) + 4096);
        note_allocation(block, 8000, Allocator::kMalloc);
        note_resize(block, round % 2 == 0 ? 8001 : 12'000, Allocator::kMalloc, [&] { return moved; });
        note_release(moved);
      }
      ++finished;
    });
  }
  std::set<std::int64_t> live;
  std::size_t samples = 0;
  for (bool is_last = false; !is_last; std::this_thread::yield()) {
    is_last = finished == kThreads;
    for (const auto& [event, layer] : take_events()) {
      const bool is_new = event.kind == BlockEvent::Kind::kAllocated;
      EXPECT_TRUE(is_new ? live.insert(event.block).second : live.erase(event.block) == 1);
      samples += static_cast<std::size_t>(is_new);
    }
  }
  EXPECT_GT(samples, 4000);
  EXPECT_TRUE(live.empty());
}

}  // namespace
}  // namespace laptime
