// Polars links jemalloc in and exports none of it. But Rust calls C through the global offset table even so, and the
// library's symbol table says which slot is which.
#include <algorithm>
#include <bit>
#include <map>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/text.h"
#include "collect/memory/allocation_gate.h"
#include "collect/memory/allocator_hooks.h"
#include "collect/memory/local_slots.h"
#include "collect/sampler/library_imports.h"

namespace laptime::inline collect::inline memory {
namespace {

using std::size_t;

constinit struct {
  void* (*malloc)(size_t);
  void* (*mallocx)(size_t, int);
  void* (*calloc)(size_t, size_t);
  void* (*realloc)(void*, size_t);
  void* (*rallocx)(void*, size_t, int);
  void (*sdallocx)(void*, size_t, int);
} jemalloc{};

void* from_polars(void* block, size_t bytes) {
  note_allocation(block, bytes, Allocator::kPolars);
  return block;
}

void* hook_rjem_malloc(size_t bytes) { return from_polars(jemalloc.malloc(bytes), bytes); }
void* hook_rjem_mallocx(size_t bytes, int flags) { return from_polars(jemalloc.mallocx(bytes, flags), bytes); }
void* hook_rjem_calloc(size_t count, size_t bytes) { return from_polars(jemalloc.calloc(count, bytes), count * bytes); }

void* hook_rjem_realloc(void* block, size_t bytes) {
  return note_resize(block, bytes, Allocator::kPolars, [&] { return jemalloc.realloc(block, bytes); });
}

void* hook_rjem_rallocx(void* block, size_t bytes, int flags) {
  return note_resize(block, bytes, Allocator::kPolars, [&] { return jemalloc.rallocx(block, bytes, flags); });
}

void hook_rjem_sdallocx(void* block, size_t bytes, int flags) {
  note_release(block);
  jemalloc.sdallocx(block, bytes, flags);
}

// Reading them takes some milliseconds, and Python never unloads a module.
const std::vector<LocalSlot>& jemallocs_slots(const char* library) {
  static constinit std::map<std::string, std::vector<LocalSlot>>* known = nullptr;
  if (known == nullptr) known = new std::map<std::string, std::vector<LocalSlot>>;
  const auto [entry, is_new] = known->try_emplace(library);
  try {
    if (is_new) entry->second = find_local_slots(MappedFile(library).bytes(), "_rjem_");
  } catch (const Error&) {
    entry->second.clear();  // it was deleted since it was loaded
  }
  return entry->second;
}

}  // namespace

Redirections polars_hooks(const dl_phdr_info& library) {
  if (!holds_any(library.dlpi_name, {"/_polars_runtime", "/polars/polars."})) return {};
  const std::vector<LocalSlot>& slots = jemallocs_slots(library.dlpi_name);
  Redirections found;
  const auto redirect = [&]<typename Function>(std::string_view name, Function*& original, Function* hook) {
    const auto local = std::ranges::find(slots, name, &LocalSlot::function);
    if (local == slots.end()) return;
    const Address slot = library.dlpi_addr + local->slot;
    const Address target = library.dlpi_addr + local->target;
    // The file may be a newer one than was loaded.
    if (!library_holds(library, slot) || read_own<Address>(slot) != target) return;
    if (original == nullptr) original = std::bit_cast<Function*>(target);
    if (reinterpret_cast<Address>(original) == target) found.push_back({slot, reinterpret_cast<Address>(hook)});
  };
  redirect("_rjem_sdallocx", jemalloc.sdallocx, hook_rjem_sdallocx);
  redirect("_rjem_realloc", jemalloc.realloc, hook_rjem_realloc);
  redirect("_rjem_rallocx", jemalloc.rallocx, hook_rjem_rallocx);
  // Without all that free, blocks would seem to be held for ever.
  if (found.size() < 3) return {};
  redirect("_rjem_malloc", jemalloc.malloc, hook_rjem_malloc);
  redirect("_rjem_mallocx", jemalloc.mallocx, hook_rjem_mallocx);
  redirect("_rjem_calloc", jemalloc.calloc, hook_rjem_calloc);
  return found;
}

}  // namespace laptime::inline collect::inline memory
