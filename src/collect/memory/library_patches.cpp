#include "collect/memory/library_patches.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "collect/memory/allocator_hooks.h"
#include "collect/memory/loader.h"
#include "collect/sampler/library_imports.h"

namespace laptime::inline collect::inline memory {
namespace {

struct Patch {
  Address slot = 0;
  Address hook = 0;
  Address original = 0;

  bool stands() const { return read_own<Address>(slot) == hook; }
};

struct PatchedLibrary {
  dl_phdr_info library{};
  std::vector<Patch> patches;
};

// What the last walk has found.
struct Survey {
  ListEnd end;
  std::set<Address> handles;
  std::optional<Patch> of_interpreter;
  std::optional<Patch> of_last_library;

  // The last may also have been unloaded, and loaded again at the same address.
  bool is_stale() const { return end.has_moved() || (of_last_library && !of_last_library->stands()); }
};

struct Patches {
  // These are guarded by the loader's lock.
  Address interpreter = 0;
  bool counts_arenas = false;
  std::map<std::pair<Address, std::string>, PatchedLibrary> libraries;
  std::atomic<bool> is_wanted = false;
  // In a forked child, until a load of its own has shown that the lock is free.
  std::atomic<bool> is_lock_in_doubt = false;
  std::mutex survey_mutex;  // nothing is waited for under it
  std::optional<Survey> survey;
};

// Never destroyed: libraries are loaded while the process exits.
Patches& all = *new Patches;

[[maybe_unused]] const int doubts_in_child = pthread_atfork(nullptr, nullptr, [] {
  new (&all.survey_mutex) std::mutex;
  all.is_lock_in_doubt = all.survey.has_value();
  if (!all.survey) return;
  all.survey->end = ListEnd::now();
  all.survey->of_last_library.reset();
});

bool survey_says(bool without_one, const auto& ask) {
  const std::scoped_lock lock(all.survey_mutex);
  return all.survey ? ask(*all.survey) : without_one;
}

std::vector<Patch> patch(const dl_phdr_info& library, const dl_phdr_info& program, const Redirections& of_arrow) {
  Redirections wanted =
      c_allocator_hooks(library, program, {library_holds(library, all.interpreter), all.counts_arenas});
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
  return made;
}

// With the loader's lock, once all libraries are complete.
void patch_all(const Redirections& of_arrow) {
  Survey survey{.end = ListEnd::now()};
  for (const link_map* one = _r_debug.r_map; one != nullptr; one = one->l_next) survey.handles.insert(address_of(one));
  std::vector<dl_phdr_info> loaded;
  for_each_library([&](const dl_phdr_info& library) { loaded.push_back(library); });
  std::set<std::pair<Address, std::string>> keys;
  for (const dl_phdr_info& library : loaded) {
    const auto [entry, is_new] = all.libraries.try_emplace(*keys.emplace(library.dlpi_addr, library.dlpi_name).first);
    std::vector<Patch>& made = entry->second.patches;
    entry->second.library = library;
    if (is_new || (!made.empty() && std::ranges::none_of(made, &Patch::stands)))
      made = patch(library, loaded.front(), of_arrow);
    if (made.empty()) continue;
    if (library_holds(library, all.interpreter)) survey.of_interpreter = made.front();
    if (library.dlpi_addr == survey.end.base()) survey.of_last_library = made.front();
  }
  std::erase_if(all.libraries, [&](const auto& entry) { return !keys.contains(entry.first); });
  const std::scoped_lock lock(all.survey_mutex);
  all.survey = std::move(survey);
}

// Without memory nothing is done, and the next poll tries again.
void try_with_loader_lock(const auto& work) {
  with_loader_lock([&] {
    try {
      if (all.is_wanted) work();
    } catch (const std::bad_alloc&) {
      return;
    }
  });
}

void patch_news() {
  std::uint64_t loads = 0;
  std::vector<std::string> names;
  try_with_loader_lock([&] {
    for_each_library([&](const dl_phdr_info& library) {
      if (!all.libraries.contains({library.dlpi_addr, library.dlpi_name})) names.emplace_back(library.dlpi_name);
    });
    loads = count_of_loads();
  });
  all.is_lock_in_doubt = false;
  wait_for_loads();
  Redirections of_arrow;
  for (const std::string& name : names) {
    if (of_arrow.empty()) of_arrow = arrow_hooks(name.c_str());
  }
  try_with_loader_lock([&] {
    if (count_of_loads() == loads) patch_all(of_arrow);
  });
}

// Only for a library that was just loaded, which has taken the loader's lock too.
void after_load(const void* handle) {
  const auto is_new = [&](const Survey& survey) {
    return !survey.handles.contains(address_of(handle)) && survey.is_stale();
  };
  try {
    if (all.is_wanted && handle != nullptr && survey_says(false, is_new)) patch_news();
  } catch (const std::bad_alloc&) {
    return;
  }
}

bool has_interpreter(const Survey& survey) { return survey.of_interpreter && survey.of_interpreter->stands(); }

void restore(const PatchedLibrary& patched) {
  for (const Patch& made : patched.patches) {
    if (made.stands()) write_slot(patched.library, made.slot, made.original);
  }
}

}  // namespace

bool patch_libraries(Address interpreter, bool counts_arenas) {
  if (!find_c_allocator(after_load)) return false;
  if (!all.is_wanted) {
    all.interpreter = interpreter;
    all.counts_arenas = counts_arenas;
    all.is_wanted = true;
  }
  // Another thread may keep loading libraries.
  for (int tries = 0; tries < 100 && survey_says(true, [](const Survey&) { return false; }); ++tries) patch_news();
  return survey_says(false, has_interpreter);
}

bool patch_new_libraries() {
  if (!survey_says(false, has_interpreter)) return false;
  if (survey_says(false, std::mem_fn(&Survey::is_stale))) patch_news();
  return true;
}

void restore_libraries() {
  const auto restore_all = [] {
    all.is_wanted = false;
    for (const auto& [key, patched] : all.libraries) restore(patched);
    all.libraries.clear();
    const std::scoped_lock lock(all.survey_mutex);
    all.survey.reset();
  };
  all.is_lock_in_doubt && !survey_says(false, std::mem_fn(&Survey::is_stale)) ? restore_all()
                                                                              : with_loader_lock(restore_all);
}

}  // namespace laptime::inline collect::inline memory
