// The extension's own operator new. It is safe only where the extension has its own C++ library too, since a shared one
// would free these blocks with its own operator delete.
#ifdef LAPTIME_OWN_LIBSTDCXX

#include <algorithm>
#include <cstdlib>
#include <new>

#include "collect/memory/foreign_hooks.h"
#include "collect/memory/own_heap.h"

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  void* block = laptime::OnOwnHeap::is_chosen ? laptime::allocate_on_own_heap(bytes) : nullptr;
  auto* const direct = laptime::direct_malloc.load(std::memory_order_relaxed);
  if (block == nullptr) block = (direct != nullptr ? direct : std::malloc)(std::max<std::size_t>(bytes, 1));
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

[[gnu::noinline]] void operator delete(void* block) noexcept {
  auto* const direct = laptime::direct_free.load(std::memory_order_relaxed);
  if (!laptime::free_on_own_heap(block)) (direct != nullptr ? direct : std::free)(block);
}

[[gnu::noinline]] void operator delete(void* block, std::size_t /*bytes*/) noexcept { operator delete(block); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

#endif
