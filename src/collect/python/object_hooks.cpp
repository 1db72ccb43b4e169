#include "collect/python/object_hooks.h"

#include <bit>
#include <cstring>

#include "collect/memory/allocation_gate.h"
#include "collect/python/frames.h"

namespace laptime::inline collect::inline python {
namespace {

constexpr std::size_t kLargestObject = 512;
constexpr std::array kDomains{PYMEM_DOMAIN_MEM, PYMEM_DOMAIN_OBJ};

// Both domains have the same allocator, which ignores its context. All of this is guarded by the GIL.
constinit PyMemAllocatorEx pymalloc{};
constinit Countdown objects;
constinit bool are_objects_sampled = false;
constinit const ObjectHooks* newest_hooks = nullptr;

std::size_t size_class_of(std::size_t bytes) { return (bytes + 15) & ~std::size_t{15}; }

void unhook_python_objects();

// Another tool may put the hooks back after the profile, and they then take themselves out.
void* sampled(void* block, std::size_t bytes) {
  are_objects_sampled ? sample_allocation(objects, block, size_class_of(bytes), Allocator::kObject)
                      : unhook_python_objects();
  return block;
}

// Out of line, so that the usual path needs no frame of its own.
[[gnu::noinline]] void* allocate_and_sample(std::size_t bytes) {
  return sampled(pymalloc.malloc(nullptr, bytes), bytes);
}
[[gnu::noinline]] void release_and_free(void* block) {
  release_block(block);
  pymalloc.free(nullptr, block);
}

bool is_passed(std::size_t bytes) { return bytes > kLargestObject || passes(objects, size_class_of(bytes)); }

void* object_malloc(void* /*context*/, std::size_t bytes) {
  return is_passed(bytes) ? pymalloc.malloc(nullptr, bytes) : allocate_and_sample(bytes);
}

void* object_calloc(void* /*context*/, std::size_t count, std::size_t bytes) {
  void* block = pymalloc.calloc(nullptr, count, bytes);
  return is_passed(count * bytes) ? block : sampled(block, count * bytes);
}

// A block of malloc's stays one, and that hook follows it.
void* object_realloc(void* /*context*/, void* block, std::size_t bytes) {
  if (gate.tracked.may_hold(address_of(block))) release_object(block);
  void* resized = pymalloc.realloc(nullptr, block, bytes);
  return is_passed(bytes) ? resized : sampled(resized, bytes);
}

void object_free(void* /*context*/, void* block) {
  gate.tracked.may_hold(address_of(block)) ? release_and_free(block) : pymalloc.free(nullptr, block);
}

PyMemAllocatorEx allocator_of(PyMemAllocatorDomain domain) {
  PyMemAllocatorEx allocator;
  PyMem_GetAllocator(domain, &allocator);
  return allocator;
}

template <typename Field = Address>
Field load(Address from) {
  return *std::bit_cast<const Field*>(from);
}

std::uint64_t mixed(std::uint64_t hash, std::uint64_t word) {
  return std::rotl(hash ^ word, 23) * 0x9E37'79B9'7F4A'7C15;
}

bool hook_python_objects() {
  const PyMemAllocatorEx found = allocator_of(PYMEM_DOMAIN_OBJ);
  if (found.malloc == object_malloc) return are_objects_sampled = true;
  if (found.ctx != nullptr || found.malloc != allocator_of(PYMEM_DOMAIN_MEM).malloc) return false;
  // With PYTHONMALLOC=malloc there are no arenas either.
  if (found.malloc == allocator_of(PYMEM_DOMAIN_RAW).malloc) return true;
  if (pymalloc.malloc != nullptr && pymalloc.malloc != found.malloc) return false;
  pymalloc = found;
  PyMemAllocatorEx hooks{nullptr, object_malloc, object_calloc, object_realloc, object_free};
  for (const PyMemAllocatorDomain domain : kDomains) PyMem_SetAllocator(domain, &hooks);
  return are_objects_sampled = true;
}

void unhook_python_objects() {
  for (const PyMemAllocatorDomain domain : kDomains) {
    if (allocator_of(domain).malloc == object_malloc) PyMem_SetAllocator(domain, &pymalloc);
  }
}

}  // namespace

ObjectHooks::ObjectHooks() : sees_objects_(hook_python_objects()) { newest_hooks = this; }

ObjectHooks::~ObjectHooks() {
  // A forked child has its parent's too.
  if (newest_hooks != this) return;
  are_objects_sampled = false;
  unhook_python_objects();
}

// The thread is in a call to C, so its frames are whole. Only the innermost may be one that is being cleared.
StackPrint print_own_stack(Address thread, const ModuleNames& modules) {
  constexpr std::size_t kTableBytes = 64;
  const frames::Layout& layout = frames::kLayout;
  StackPrint print;
  std::size_t depth = 0;
  for (Address frame = frames::innermost(thread, load<>); frame != 0 && depth++ < kDeepestStack;
       frame = load(frame + layout.previous)) {
    if (load<char>(frame + layout.owner) >= frames::kFirstOwnerWithoutCode) continue;
    const auto* code = std::bit_cast<const PyCodeObject*>(frames::untagged(load(frame + layout.code)));
    if (code == nullptr || code->ob_base.ob_base.ob_type != &PyCode_Type || code->ob_base.ob_base.ob_refcnt == 0)
      continue;
    if (print.layer == 0 && address_of(code) == address_of(modules.call())) {
      print.layer = frames::untagged(load(frame + layout.first_local));
      if (modules.is_unnamed(print.layer)) print.layer = 0;
    }
    print.value = mixed(print.value, load(frame + layout.instruction) ^ (address_of(code->co_filename) << 20) ^
                                         (std::uint64_t{static_cast<unsigned>(code->co_firstlineno)} << 48));
    if ((code->co_flags & CO_OPTIMIZED) != 0) continue;
    // A cell's statements come and go at the same addresses, and differ only in their lines.
    std::array<std::uint64_t, kTableBytes / sizeof(std::uint64_t)> words{};
    const auto* table = reinterpret_cast<const PyBytesObject*>(code->co_linetable);
    std::memcpy(words.data(), table->ob_sval, std::min(static_cast<std::size_t>(table->ob_base.ob_size), kTableBytes));
    for (const std::uint64_t word : words) print.value = mixed(print.value, word);
  }
  return print;
}

}  // namespace laptime::inline collect::inline python
