#include "collect/memory/library_patches.h"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "collect/memory/allocator_hooks.h"
#include "collect/sampler/library_imports.h"

namespace laptime::inline collect::inline memory {
namespace {

struct Patch {
  Address slot = 0;
  Address hook = 0;
  Address original = 0;

  bool stands() const { return read_own<Address>(slot) == hook; }
};

using LibraryKey = std::pair<Address, std::string>;

struct Patches {
  // Around every walk over the libraries. A child that was forked during one would inherit the loader's lock for good.
  std::mutex mutex;
  bool is_wanted = false;
  Address interpreter = 0;
  bool counts_arenas = false;
  std::map<LibraryKey, std::vector<Patch>> libraries;
  std::optional<Patch> witness;  // one of the interpreter's
  std::uint64_t loads_seen = 0;
};

// Never destroyed: libraries are loaded while the process exits.
Patches& patches = *new Patches;

[[maybe_unused]] const int waits_before_fork =
    pthread_atfork([] { patches.mutex.lock(); }, [] { patches.mutex.unlock(); }, [] { patches.mutex.unlock(); });

// Until `visit` gives false. No library is loaded or unloaded meanwhile.
template <typename Visit>
void for_each_library(Visit visit) {
  dl_iterate_phdr([](dl_phdr_info* library, std::size_t /*size*/,
                     void* state) { return static_cast<int>(!(*static_cast<Visit*>(state))(*library)); },
                  &visit);
}

// The loader's count of all that it has loaded, and the names of the libraries that we have not seen. Empty if there
// is nothing to do.
std::optional<std::pair<std::uint64_t, std::vector<std::string>>> find_news() {
  const std::scoped_lock lock(patches.mutex);
  std::uint64_t loads = patches.loads_seen;
  std::vector<std::string> names;
  for_each_library([&](const dl_phdr_info& library) {
    loads = library.dlpi_adds;
    if (!patches.is_wanted || loads == patches.loads_seen) return false;
    if (!patches.libraries.contains({library.dlpi_addr, library.dlpi_name})) names.emplace_back(library.dlpi_name);
    return true;
  });
  if (!patches.is_wanted || loads == patches.loads_seen) return std::nullopt;
  return {{loads, std::move(names)}};
}

std::vector<Patch> patch(const dl_phdr_info& library, const dl_phdr_info& program, const Redirections& of_arrow) {
  const LibraryRole role{library_holds(library, patches.interpreter), patches.counts_arenas};
  Redirections wanted = c_allocator_hooks(library, program, role);
  const bool has_witness = role.is_interpreter && !wanted.empty();
  for (const Redirections& more : {torch_hooks(library), polars_hooks(library), of_arrow}) {
    std::ranges::copy_if(more, std::back_inserter(wanted),
                         [&](const Redirection& one) { return library_holds(library, one.slot); });
  }
  std::vector<Patch> made;
  made.reserve(wanted.size());
  for (const auto& [slot, hook] : wanted) {
    const Address original = *std::bit_cast<const Address*>(slot);
    if (write_slot(library, slot, hook)) made.push_back({slot, hook, original});
  }
  if (has_witness && !made.empty()) patches.witness = made.front();
  return made;
}

// A library is listed before the loader has relocated it. dladdr waits for any dlopen that is under way, so all that
// were listed before it are complete, and the count of loads shows whether those are still all.
void patch_news() {
  const auto news = find_news();
  if (!news) return;
  Dl_info place{};
  dladdr(reinterpret_cast<void*>(patch_news), &place);
  Redirections of_arrow;
  for (const std::string& name : news->second) {
    if (of_arrow.empty()) of_arrow = arrow_hooks(name.c_str());
  }
  const std::scoped_lock lock(patches.mutex);
  std::optional<dl_phdr_info> program;
  std::map<LibraryKey, std::vector<Patch>> loaded;
  for_each_library([&](const dl_phdr_info& library) {
    if (!patches.is_wanted || library.dlpi_adds != news->first) return false;
    if (!program) program = library;
    LibraryKey key(library.dlpi_addr, library.dlpi_name);
    auto known = patches.libraries.extract(key);
    // It may have been unloaded, and loaded again at the same address.
    const auto stands = [&](const std::vector<Patch>& made) {
      return made.empty() || library.dlpi_subs == 0 || std::ranges::any_of(made, &Patch::stands);
    };
    loaded[std::move(key)] =
        known && stands(known.mapped()) ? std::move(known.mapped()) : patch(library, *program, of_arrow);
    return true;
  });
  if (!program) return;
  patches.libraries = std::move(loaded);
  patches.loads_seen = news->first;
}

void after_load() {
  try {
    patch_news();
  } catch (const std::bad_alloc&) {
    return;  // the next poll tries again
  }
}

}  // namespace

bool patch_libraries(Address interpreter, bool counts_arenas) {
  if (!find_c_allocator(after_load)) return false;
  {
    const std::scoped_lock lock(patches.mutex);
    patches.is_wanted = true;
    patches.interpreter = interpreter;
    patches.counts_arenas = counts_arenas;
  }
  // Another thread may keep loading libraries.
  for (int tries = 0; tries < 100; ++tries) {
    patch_news();
    const std::scoped_lock lock(patches.mutex);
    if (patches.loads_seen != 0) return patches.witness && patches.witness->stands();
  }
  return false;
}

bool patch_new_libraries() {
  {
    const std::scoped_lock lock(patches.mutex);
    if (!patches.witness || !patches.witness->stands()) return false;
  }
  patch_news();
  return true;
}

void restore_libraries() {
  const std::scoped_lock lock(patches.mutex);
  for_each_library([](const dl_phdr_info& library) {
    const auto known = patches.libraries.find({library.dlpi_addr, library.dlpi_name});
    if (known == patches.libraries.end()) return true;
    for (const Patch& made : known->second) {
      if (made.stands()) write_slot(library, made.slot, made.original);
    }
    return true;
  });
  patches.libraries.clear();
  patches.witness.reset();
  patches.loads_seen = 0;
  patches.is_wanted = false;
}

}  // namespace laptime::inline collect::inline memory
