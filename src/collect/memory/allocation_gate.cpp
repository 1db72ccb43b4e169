#include "collect/memory/allocation_gate.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>

#include "collect/memory/block_tracker.h"
#include "collect/memory/own_heap.h"

namespace laptime::inline collect::inline memory {
namespace {

constinit std::mutex tracker_mutex;
constinit BlockTracker* current_tracker = nullptr;

// No lock is taken before a fork, since an allocator's own handlers may hold theirs by then. The forking thread only
// keeps out of the tracker, as other handlers may allocate before ours runs in the child. That abandons the tracker.
void forget_tracker() {
  new (&tracker_mutex) std::mutex;
  if (std::exchange(current_tracker, nullptr) != nullptr) gate.tracked.clear();
  gate.interval = 0;
  gate.caller = 0;
  thread_gate = {};
}

[[maybe_unused]] const int forgets_in_child =
    pthread_atfork([] { thread_gate.is_inside = true; }, [] { thread_gate.is_inside = false; }, forget_tracker);

void in_hook(const auto& work) noexcept {
  if (thread_gate.is_inside || gate.interval.load(std::memory_order_relaxed) == 0) return;
  const int saved_errno = errno;
  {
    const InsideAllocator inside;
    const OnOwnHeap heap;
    const std::scoped_lock lock(tracker_mutex);
    try {
      if (current_tracker != nullptr) work(*current_tracker);
    } catch (const std::exception&) {
      current_tracker->count_lost();  // memory has run out, and the program must be the one to hear of it
    }
  }
  errno = saved_errno;
}

// The bytes that the block stands for, or 0 if it is passed over.
std::int64_t draw_weight(Countdown& countdown, std::int64_t bytes, BlockTracker& tracker) {
  const std::int64_t interval = gate.interval.load(std::memory_order_relaxed);
  const auto up_to_interval = [&] { return tracker.random_below(interval); };
  if (countdown.interval != interval) countdown = {up_to_interval(), interval};
  if (bytes >= interval / 2) return bytes;
  countdown.left -= bytes;
  if (countdown.left >= 0) return 0;
  countdown.left += interval / 2 + up_to_interval();
  return interval;
}

}  // namespace

// Only what was written, so that the rest takes no memory.
void AddressFilter::clear() {
  for (std::atomic<std::uint8_t>& count : counts_) {
    if (count.load(std::memory_order_relaxed) != 0) count.store(0, std::memory_order_relaxed);
  }
}

void sample_allocation(Countdown& countdown, const void* block, std::size_t bytes, Allocator allocator,
                       MemorySpace space) noexcept {
  if (block == nullptr) return;
  in_hook([&](BlockTracker& tracker) {
    ThreadGate& thread = thread_gate;
    if (const Address script_thread = tracker.script_thread(); script_thread != thread.script_thread) {
      thread.script_thread = script_thread;
      thread.is_main = syscall(SYS_gettid) == getpid();
    }
    const auto size = static_cast<std::int64_t>(bytes);
    if (const std::int64_t weight = draw_weight(countdown, size, tracker); weight > 0)
      tracker.add(address_of(block), size, weight, allocator, space);
  });
}

void release_block(const void* block) noexcept {
  in_hook([&](BlockTracker& tracker) { tracker.remove(address_of(block)); });
}

void release_object(const void* block) noexcept {
  in_hook([&](BlockTracker& tracker) {
    if (tracker.allocator_of(address_of(block)) == Allocator::kObject) tracker.remove(address_of(block));
  });
}

void release_range(const void* start, std::size_t bytes) noexcept {
  in_hook([&](BlockTracker& tracker) { tracker.unmap(address_of(start), address_of(start) + bytes); });
}

void measure_range(const void* start, std::size_t bytes) noexcept {
  in_hook([&](BlockTracker& tracker) { tracker.discard(address_of(start), address_of(start) + bytes); });
}

std::int64_t begin_resize(const void* block) noexcept {
  std::int64_t ticket = 0;
  in_hook([&](BlockTracker& tracker) { ticket = tracker.begin_resize(address_of(block)); });
  return ticket;
}

void end_resize(std::int64_t ticket, const void* block, std::size_t bytes) noexcept {
  std::optional<Allocator> anew;
  in_hook([&](BlockTracker& tracker) {
    anew = tracker.end_resize(ticket, address_of(block), static_cast<std::int64_t>(bytes));
  });
  if (anew) note_allocation(block, bytes, *anew);
}

void note_gpu_tensor(int device, const void* block, std::int64_t change, std::int64_t allocated) noexcept {
  in_hook([&](BlockTracker& tracker) { tracker.note_gpu_total(device, allocated); });
  ThreadGate& thread = thread_gate;
  if (change < 0) {
    note_release(block);
  } else if (!passes(thread.gpu, static_cast<std::size_t>(change))) {
    sample_allocation(thread.gpu, block, static_cast<std::size_t>(change), Allocator::kTensor, MemorySpace::kGpu);
  }
}

void set_tracker(BlockTracker* tracker) {
  const std::scoped_lock lock(tracker_mutex);
  current_tracker = tracker;
  gate.tracked.clear();
  gate.caller = 0;
  gate.interval = tracker != nullptr ? tracker->interval() : 0;
}

void with_tracker(const std::function<void(BlockTracker&)>& work) {
  const InsideAllocator inside;
  const OnOwnHeap heap;
  const std::scoped_lock lock(tracker_mutex);
  if (current_tracker != nullptr) work(*current_tracker);
}

}  // namespace laptime::inline collect::inline memory
