// Segregated free lists over a few mappings, each twice as large as the one before.
#include "collect/memory/own_heap.h"

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>

#include "collect/sampler/own_memory.h"

namespace laptime::inline collect::inline memory {
namespace {

constexpr std::size_t kFirstMapping = std::size_t{1} << 20;
constexpr std::size_t kMappings = 7;
constexpr std::size_t kLargestOwnBlock = std::size_t{256} << 10;
constexpr std::size_t kLargestExactClass = 512;

struct alignas(16) BlockHead {
  BlockHead* next_free;
  std::size_t size_class;
};

constinit struct {
  std::atomic_flag is_busy;
  std::array<std::atomic<Address>, kMappings> mappings{};
  std::size_t used_mappings = 0;
  Address next = 0;
  Address end = 0;
  std::array<BlockHead*, 64> free_lists{};
} heap;

// Another thread may have been in the middle of a change.
[[maybe_unused]] const int mends_in_child = pthread_atfork(nullptr, nullptr, [] {
  if (!heap.is_busy.test()) return;
  heap.free_lists = {};
  heap.next = heap.end;
  heap.is_busy.clear();
});

bool try_to_enter() {
  for (int tries = 0; tries < 64; ++tries) {
    if (!heap.is_busy.test_and_set(std::memory_order_acquire)) return true;
    if (tries > 48) sched_yield();
  }
  return false;
}

BlockHead* carve(std::size_t bytes) {
  if (heap.end - heap.next < bytes) {
    if (heap.used_mappings == kMappings) return nullptr;
    const std::size_t size = kFirstMapping << heap.used_mappings;
    void* mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) return nullptr;
    heap.mappings[heap.used_mappings++] = heap.next = address_of(mapping);
    heap.end = heap.next + size;
  }
  return std::bit_cast<BlockHead*>(std::exchange(heap.next, heap.next + bytes));
}

}  // namespace

void* allocate_on_own_heap(std::size_t bytes) noexcept {
  if (bytes > kLargestOwnBlock || !try_to_enter()) return nullptr;
  const bool is_small = bytes <= kLargestExactClass;
  const std::size_t size = is_small ? (std::max<std::size_t>(bytes, 1) + 15) / 16 * 16 : std::bit_ceil(bytes);
  const std::size_t size_class = is_small ? size / 16 : kLargestExactClass / 16 + std::bit_width(size);
  BlockHead* head = heap.free_lists[size_class];
  if (head != nullptr) {
    heap.free_lists[size_class] = head->next_free;
  } else {
    head = carve(sizeof(BlockHead) + size);
  }
  heap.is_busy.clear(std::memory_order_release);
  if (head == nullptr) return nullptr;
  head->size_class = size_class;
  return head + 1;
}

bool free_on_own_heap(void* block) noexcept {
  for (std::size_t index = 0; index < kMappings; ++index) {
    const Address start = heap.mappings[index].load(std::memory_order_relaxed);
    if (start == 0) break;
    if (address_of(block) - start >= kFirstMapping << index) continue;
    // A block that can't be put back at once is lost.
    if (!try_to_enter()) return true;
    BlockHead* head = static_cast<BlockHead*>(block) - 1;
    head->next_free = std::exchange(heap.free_lists[head->size_class], head);
    heap.is_busy.clear(std::memory_order_release);
    return true;
  }
  return false;
}

}  // namespace laptime::inline collect::inline memory
