// What every hooked allocator calls. Nearly all calls end here, after a subtraction or one byte of a filter.
//
// A block of half the interval or more is always taken. Smaller ones are sampled by their bytes: each thread counts
// down to its next sample, over gaps of a half to one and a half intervals. A sample then stands for one interval. The
// jitter keeps step with no loop, and leaves far less noise than tcmalloc's exponential gaps.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <utility>

#include "collect/sampler/own_memory.h"
#include "format/memory_log.h"

namespace laptime::inline collect::inline memory {

class BlockTracker;

struct Countdown {
  std::int64_t left = 0;
  std::int64_t interval = 0;  // for which it was drawn
};

struct ThreadGate {
  Countdown host;
  Countdown gpu;
  Address script_thread = 0;  // as of its last sample
  bool is_main = false;
  // In laptime, or in an allocator that is hooked already and may call another.
  bool is_inside = false;
};

// A counting Bloom filter with one hash, of the addresses that are tracked. Neighbours share a cache line.
class AddressFilter {
 public:
  bool may_hold(Address address) const { return counts_[slot_of(address)].load(std::memory_order_relaxed) != 0; }
  // One thread at a time. A count that has reached the top stays there.
  void change(Address address, int step) {
    std::atomic<std::uint8_t>& count = counts_[slot_of(address)];
    if (const int now = count.load(std::memory_order_relaxed); now != UINT8_MAX)
      count.store(static_cast<std::uint8_t>(now + step), std::memory_order_relaxed);
  }
  void clear();

 private:
  static constexpr std::size_t kSlots = std::size_t{1} << 18;
  static std::size_t slot_of(Address address) { return ((address >> 4) ^ (address >> 20)) % kSlots; }

  std::array<std::atomic<std::uint8_t>, kSlots> counts_{};
};

struct Gate {  // NOLINT(clang-analyzer-optin.performance.Padding): what is written often has a cache line to itself
  std::atomic<std::int64_t> interval = 0;  // 0 while nothing is sampled
  // The interpreter's thread that a pool's threads are most likely working for.
  alignas(64) std::atomic<Address> caller = 0;
  alignas(64) AddressFilter tracked;
};

inline constinit Gate gate;
inline constinit thread_local ThreadGate thread_gate;

class InsideAllocator {
 public:
  InsideAllocator() = default;
  InsideAllocator(const InsideAllocator&) = delete;
  InsideAllocator& operator=(const InsideAllocator&) = delete;
  ~InsideAllocator() { thread_gate.is_inside = was_inside_; }

 private:
  bool was_inside_ = std::exchange(thread_gate.is_inside, true);
};

// The slow paths. They keep errno, and throw nothing.
void sample_allocation(Countdown& countdown, const void* block, std::size_t bytes, Allocator allocator,
                       MemorySpace space = MemorySpace::kHost) noexcept;
void release_block(const void* block) noexcept;
// Only if it is one of Python's small objects.
void release_object(const void* block) noexcept;
void release_range(const void* start, std::size_t bytes) noexcept;
// After its pages were given back.
void measure_range(const void* start, std::size_t bytes) noexcept;
// Around a call that may move a block, whose old address another thread may get at once. The first gives a ticket, or
// 0 if the block is not tracked. The second takes a null block if the call has failed.
std::int64_t begin_resize(const void* block) noexcept;
void end_resize(std::int64_t ticket, const void* block, std::size_t bytes) noexcept;

// True unless it must go to `sample_allocation`.
inline bool passes(Countdown& countdown, std::size_t bytes) {
  const std::int64_t interval = gate.interval.load(std::memory_order_relaxed);
  const auto size = static_cast<std::int64_t>(bytes);
  if (countdown.interval != interval || std::cmp_greater_equal(bytes, interval / 2) || countdown.left < size)
    return false;
  countdown.left -= size;
  return true;
}

inline void note_allocation(const void* block, std::size_t bytes, Allocator allocator) {
  ThreadGate& thread = thread_gate;
  if (thread.is_inside) return;
  // Any thread calls malloc now and then, but one that calls a library with a pool is about to give it work.
  if (thread.script_thread != 0 && (thread.is_main || allocator > Allocator::kMapping) &&
      gate.caller.load(std::memory_order_relaxed) != thread.script_thread)
    gate.caller.store(thread.script_thread, std::memory_order_relaxed);
  if (!passes(thread.host, bytes)) [[unlikely]]
    sample_allocation(thread.host, block, bytes, allocator);
}

// Before the block is freed.
inline void note_release(const void* block) {
  if (gate.tracked.may_hold(address_of(block))) [[unlikely]]
    release_block(block);
}

// `resize` gives the new block, or null if it has failed.
void* note_resize(const void* block, std::size_t bytes, Allocator allocator, const auto& resize) {
  const std::int64_t ticket = gate.tracked.may_hold(address_of(block)) ? begin_resize(block) : 0;
  void* resized = resize();
  ticket != 0 ? end_resize(ticket, resized, bytes) : note_allocation(resized, bytes, allocator);
  return resized;
}

// From PyTorch's allocator. `allocated` is the device's new total.
void note_gpu_tensor(int device, const void* block, std::int64_t change, std::int64_t allocated) noexcept;

// A process has one tracker at a time, and a forked child has none. Null ends the sampling, and once that has returned
// no hook uses the tracker any more.
void set_tracker(BlockTracker* tracker);
// Under the hooks' lock, if there is one.
void with_tracker(const std::function<void(BlockTracker&)>& work);

}  // namespace laptime::inline collect::inline memory
