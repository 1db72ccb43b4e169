// A heap for what laptime allocates on the program's threads, between the program's own allocations.
//
// In malloc's heap each such block could land between two large ones, which then never merge again. That has doubled
// the memory of a model's generation. The extension's operator new asks this heap first. It never waits, so it is safe
// in any allocator and across fork.
#pragma once

#include <cstddef>
#include <utility>

namespace laptime::inline collect::inline memory {

// While one lives, its thread allocates from that heap.
class OnOwnHeap {
 public:
  OnOwnHeap() = default;
  OnOwnHeap(const OnOwnHeap&) = delete;
  OnOwnHeap& operator=(const OnOwnHeap&) = delete;
  ~OnOwnHeap() { is_chosen = was_chosen_; }

  static inline constinit thread_local bool is_chosen = false;

 private:
  bool was_chosen_ = std::exchange(is_chosen, true);
};

// Null if the block is too large, or the heap is full or busy.
void* allocate_on_own_heap(std::size_t bytes) noexcept;
// False if the block is not from there.
bool free_on_own_heap(void* block) noexcept;

}  // namespace laptime::inline collect::inline memory
