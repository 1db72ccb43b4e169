// Arrow carries its own mimalloc or jemalloc, behind the virtual functions of its default memory pool.
#include <dlfcn.h>

#include <algorithm>
#include <bit>
#include <span>

#include "base/text.h"
#include "collect/memory/allocation_gate.h"
#include "collect/memory/allocator_hooks.h"

namespace laptime::inline collect::inline memory {
namespace {

using std::int64_t;

// As arrow::Status, which is returned through a pointer since it has a destructor. The caller runs Arrow's.
struct Status {  // NOLINT(cppcoreguidelines-special-member-functions)
  void* error;
  ~Status() {}  // NOLINT(modernize-use-equals-default)
};

Status (*pool_allocate)(void*, int64_t, int64_t, void**) = nullptr;
Status (*pool_reallocate)(void*, int64_t, int64_t, int64_t, void**) = nullptr;
void (*pool_free)(void*, void*, int64_t, int64_t) = nullptr;

Status hook_allocate(void* pool, int64_t bytes, int64_t alignment, void** block) {
  void* error = nullptr;
  {
    const InsideAllocator inside;
    error = pool_allocate(pool, bytes, alignment, block).error;
  }
  if (error == nullptr && bytes > 0) note_allocation(*block, static_cast<std::size_t>(bytes), Allocator::kArrow);
  return {error};
}

Status hook_reallocate(void* pool, int64_t old_bytes, int64_t bytes, int64_t alignment, void** block) {
  void* error = nullptr;
  note_resize(*block, static_cast<std::size_t>(bytes), Allocator::kArrow, [&] {
    const InsideAllocator inside;
    error = pool_reallocate(pool, old_bytes, bytes, alignment, block).error;
    return error == nullptr && bytes > 0 ? *block : nullptr;
  });
  return {error};
}

void hook_pool_free(void* pool, void* block, int64_t bytes, int64_t alignment) {
  note_release(block);
  pool_free(pool, block, bytes, alignment);
}

}  // namespace

// The pool's own functions have no names. Those of the proxy pool have, and they pin each one's signature and place.
Redirections arrow_hooks(const char* library) {
  constexpr std::size_t kVtableHead = 2;
  constexpr std::size_t kSlots = 8;
  void* handle = holds_any(library, {"/libarrow.so"}) ? dlopen(library, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (handle == nullptr) return {};
  auto* default_pool = reinterpret_cast<const Address** (*)()>(dlsym(handle, "_ZN5arrow19default_memory_poolEv"));
  const auto* proxy_table = static_cast<const Address*>(dlsym(handle, "_ZTVN5arrow15ProxyMemoryPoolE"));
  Redirections found;
  const auto redirect = [&]<typename Function>(const char* name, Function*& original, Function* hook) {
    const std::span proxys(proxy_table + kVtableHead, kSlots);
    const auto place = std::ranges::find(proxys, address_of(dlsym(handle, name)));
    if (place == proxys.end()) return;
    const Address* slot = *default_pool() + (place - proxys.begin());
    if (original == nullptr) original = std::bit_cast<Function*>(*slot);
    if (reinterpret_cast<Address>(original) == *slot)
      found.push_back({address_of(slot), reinterpret_cast<Address>(hook)});
  };
  if (default_pool != nullptr && proxy_table != nullptr) {
    redirect("_ZN5arrow15ProxyMemoryPool4FreeEPhll", pool_free, hook_pool_free);
    redirect("_ZN5arrow15ProxyMemoryPool10ReallocateElllPPh", pool_reallocate, hook_reallocate);
    redirect("_ZN5arrow15ProxyMemoryPool8AllocateEllPPh", pool_allocate, hook_allocate);
  }
  dlclose(handle);
  return found.size() == 3 ? found : Redirections();
}

}  // namespace laptime::inline collect::inline memory
