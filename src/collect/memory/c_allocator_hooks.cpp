#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <string>

#include "base/text.h"
#include "collect/memory/allocation_gate.h"
#include "collect/memory/allocator_hooks.h"
#include "collect/memory/foreign_hooks.h"
#include "collect/sampler/library_imports.h"

namespace laptime::inline collect::inline memory {
namespace {

using std::size_t;

// Each is written once, before any slot leads to a hook.
constinit struct {
  void* (*malloc)(size_t);
  void* (*calloc)(size_t, size_t);
  void* (*realloc)(void*, size_t);
  void* (*reallocarray)(void*, size_t, size_t);
  void (*free)(void*);
  int (*posix_memalign)(void**, size_t, size_t);
  void* (*aligned_alloc)(size_t, size_t);
  void* (*memalign)(size_t, size_t);
  void* (*mmap)(void*, size_t, int, int, int, off_t);
  void* (*mremap)(void*, size_t, size_t, int, ...);
  int (*munmap)(void*, size_t);
  int (*madvise)(void*, size_t, int);
  void (*ffi_call)(void*, void*, void*, void**);
  void (*after_load)(const void*);
  bool is_preloaded;
} real{};

void* noted(void* block, size_t bytes) {
  note_allocation(block, bytes, Allocator::kMalloc);
  return block;
}

void* hook_malloc(size_t bytes) { return noted(real.malloc(bytes), bytes); }
void* hook_calloc(size_t count, size_t bytes) { return noted(real.calloc(count, bytes), count * bytes); }
void* hook_aligned_alloc(size_t alignment, size_t bytes) { return noted(real.aligned_alloc(alignment, bytes), bytes); }
void* hook_memalign(size_t alignment, size_t bytes) { return noted(real.memalign(alignment, bytes), bytes); }

int hook_posix_memalign(void** block, size_t alignment, size_t bytes) {
  const int error = real.posix_memalign(block, alignment, bytes);
  if (error == 0) noted(*block, bytes);
  return error;
}

void* hook_realloc(void* block, size_t bytes) {
  return note_resize(block, bytes, Allocator::kMalloc, [&] { return real.realloc(block, bytes); });
}

void* hook_reallocarray(void* block, size_t count, size_t bytes) {
  return note_resize(block, count * bytes, Allocator::kMalloc, [&] { return real.reallocarray(block, count, bytes); });
}

void hook_free(void* block) {
  note_release(block);
  real.free(block);
}

// An allocator reserves its pools without access or without swap, and they are no line's.
template <bool kSkipsArenas>
void* hook_mmap(void* address, size_t bytes, int access, int flags, int file, off_t offset) {
  constexpr size_t kArena = size_t{1} << 20;
  if ((flags & MAP_FIXED) != 0) release_range(address, bytes);
  void* block = real.mmap(address, bytes, access, flags, file, offset);
  const bool is_plain = (flags & (MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED | MAP_STACK)) == MAP_ANONYMOUS;
  const bool is_arena = kSkipsArenas && bytes == kArena && (flags & MAP_PRIVATE) != 0;
  if (block != MAP_FAILED && is_plain && (access & PROT_WRITE) != 0 && !is_arena)
    note_allocation(block, bytes, Allocator::kMapping);
  return block;
}

void* hook_mremap(void* block, size_t old_bytes, size_t bytes, int flags, void* address) {
  const std::int64_t ticket = begin_resize(block);
  void* moved = real.mremap(block, old_bytes, bytes, flags, address);
  if (ticket != 0) end_resize(ticket, moved != MAP_FAILED ? moved : nullptr, bytes);
  return moved;
}

int hook_munmap(void* block, size_t bytes) {
  release_range(block, bytes);
  return real.munmap(block, bytes);
}

int hook_madvise(void* block, size_t bytes, int advice) {
  const int result = real.madvise(block, bytes, advice);
  if (result == 0 && (advice == MADV_DONTNEED || advice == MADV_REMOVE)) measure_range(block, bytes);
  return result;
}

// It follows each dlopen of theirs. A hook on dlopen itself would change whose run path is searched.
void* hook_dlsym(void* library, const char* name) {
  real.after_load(library);
  return dlsym(library, name);
}

struct Function {
  const char* name;
  void* original;  // points to the member of `real`
  Address hook;

  Address target() const { return *static_cast<const Address*>(original); }
};

template <typename Original, typename Hook>
Function function(const char* name, Original*& original, Hook* hook) {
  return {name, static_cast<void*>(&original), reinterpret_cast<Address>(hook)};
}

auto functions(bool skips_arenas) {
  auto* mapper = skips_arenas ? hook_mmap<true> : hook_mmap<false>;
  return std::array{function("malloc", real.malloc, hook_malloc),
                    function("free", real.free, hook_free),
                    function("calloc", real.calloc, hook_calloc),
                    function("realloc", real.realloc, hook_realloc),
                    function("reallocarray", real.reallocarray, hook_reallocarray),
                    function("posix_memalign", real.posix_memalign, hook_posix_memalign),
                    function("aligned_alloc", real.aligned_alloc, hook_aligned_alloc),
                    function("memalign", real.memalign, hook_memalign),
                    function("mmap", real.mmap, mapper),
                    function("mmap64", real.mmap, mapper),
                    function("mremap", real.mremap, hook_mremap),
                    function("munmap", real.munmap, hook_munmap),
                    function("madvise", real.madvise, hook_madvise)};
}

// ctypes and cffi call through pointers from dlsym, which no slot holds.
void hook_ffi_call(void* interface, void* callee, void* result, void** arguments) {
  for (const Function& one : functions(/*skips_arenas=*/false)) {
    if (one.target() == address_of(callee)) callee = std::bit_cast<void*>(one.hook);
  }
  real.ffi_call(interface, callee, result, arguments);
}

// A process may have several copies of libffi, and the first that is met is hooked.
bool is_our_ffi_call(Address function) {
  if (real.ffi_call == nullptr) real.ffi_call = std::bit_cast<decltype(real.ffi_call)>(function);
  return function == reinterpret_cast<Address>(real.ffi_call);
}

bool is_defined_at(void* address) {
  Dl_info place{};
  void* symbol = nullptr;
  return address != nullptr && dladdr1(address, &place, &symbol, RTLD_DL_SYMENT) != 0 &&
         (symbol == nullptr || static_cast<const Elf64_Sym*>(symbol)->st_shndx != SHN_UNDEF);
}

// In a program that is not position-independent, a function's address is that of the program's own stub. That leads
// through a slot of the program's, and so back to the hook. The definition is then in the first library that has one.
void* definition_of(const char* name) {
  if (void* found = dlsym(RTLD_DEFAULT, name); is_defined_at(found)) return found;
  for (const link_map* library = _r_debug.r_map->l_next; library != nullptr; library = library->l_next) {
    void* handle = dlopen(library->l_name, RTLD_LAZY | RTLD_NOLOAD);
    if (handle == nullptr) continue;
    void* found = dlsym(handle, name);
    dlclose(handle);
    Dl_info place{};
    if (found != nullptr && dladdr(found, &place) != 0 && std::strcmp(place.dli_fname, library->l_name) == 0)
      return found;
  }
  return nullptr;
}

}  // namespace

bool find_c_allocator(void (*after_load)(const void*)) {
  if (real.after_load != nullptr) return true;
  for (const Function& one : functions(/*skips_arenas=*/false)) {
    void* found = definition_of(one.name);
    if (found == nullptr) return false;
    std::memcpy(one.original, static_cast<const void*>(&found), sizeof found);
  }
  Dl_info place{};
  real.is_preloaded =
      dladdr(reinterpret_cast<void*>(real.malloc), &place) == 0 || !holds_any(place.dli_fname, {"/libc.so"});
  real.after_load = after_load;
  direct_malloc = real.malloc;
  direct_free = real.free;
  return true;
}

Redirections c_allocator_hooks(const dl_phdr_info& library, const dl_phdr_info& program, LibraryRole role) {
  const auto all = functions(role.is_interpreter && !role.counts_arenas);
  // An allocator's own calls may come while it holds its locks, and ours would lead back here.
  const auto is_here = [&](const Function& one) { return library_holds(library, one.target()); };
  if (std::ranges::any_of(all, is_here) || library_holds(library, all[0].hook)) return {};
  Redirections found;
  Redirections symbol_lookups;
  bool calls_ffi = false;
  bool is_foreign = false;
  bool is_bound = false;
  for_each_import(library, [&](const ImportSlot& import) {
    if (import.definition != 0 || std::strchr("acdfmpr", import.function[0]) == nullptr) return;
    const Address value = *std::bit_cast<const Address*>(import.slot);
    // Until its first call, a slot points to the library's own stub.
    const bool is_unbound = library_holds(library, value);
    const std::string_view name = import.function;
    if (name == "dlsym") symbol_lookups.push_back({import.slot, reinterpret_cast<Address>(hook_dlsym)});
    if (name == "ffi_call" && !is_unbound && is_our_ffi_call(value)) {
      calls_ffi = true;
      found.push_back({import.slot, reinterpret_cast<Address>(hook_ffi_call)});
    }
    const auto* known = std::ranges::find_if(all, [&](const Function& one) { return name == one.name; });
    if (known == all.end()) return;
    is_bound |= value == known->target();
    if (value == known->target() || is_unbound) {
      found.push_back({import.slot, known->hook});
    } else if (!library_holds(program, value)) {
      is_foreign = true;
    }
  });
  // Under RTLD_DEEPBIND its calls would go past a preloaded allocator, and only a bound slot shows that they don't.
  if (is_foreign || (real.is_preloaded && !is_bound)) return {};
  if (role.is_interpreter || calls_ffi) found.insert(found.end(), symbol_lookups.begin(), symbol_lookups.end());
  return found;
}

}  // namespace laptime::inline collect::inline memory
