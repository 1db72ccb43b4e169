// Another memory profiler, such as memray, redirects laptime's calls of malloc too. Its hook writes to its own file on
// whichever thread calls, and gives up for good on one that has a table of descriptors to itself.
#pragma once

#include <dlfcn.h>

#include <atomic>
#include <cstdlib>

namespace laptime::inline collect::inline memory {

inline bool has_foreign_hooks() {
  void* (*volatile ours)(std::size_t) = std::malloc;
  return reinterpret_cast<void*>(ours) != dlsym(RTLD_DEFAULT, "malloc");
}

// From the first profile on, the extension's operator new calls these, which lead past any hook that is set later.
inline constinit std::atomic<void* (*)(std::size_t)> direct_malloc = nullptr;
inline constinit std::atomic<void (*)(void*)> direct_free = nullptr;

}  // namespace laptime::inline collect::inline memory
