#pragma once

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

namespace laptime {

// A helper that held on to the user's pipes would keep their readers waiting.
inline void close_descriptors_from(int first) {
#ifdef SYS_close_range
  if (syscall(SYS_close_range, first, UINT_MAX, 0) == 0) return;
#endif
  const long end = std::min(sysconf(_SC_OPEN_MAX), 65'536L);
  for (int descriptor = first; descriptor < end; ++descriptor) close(descriptor);
}

// For a thread, so that the program can't close its descriptors, run out of its own, or hand them to a child.
// Containers may forbid unshare(), and kernels before 5.9 lack close_range().
inline bool take_empty_descriptor_table() {
#ifdef SYS_close_range
  constexpr unsigned kUnshare = 1U << 1;
  if (syscall(SYS_close_range, 0, UINT_MAX, kUnshare) == 0) return true;
#endif
  if (unshare(CLONE_FILES) != 0) return false;
  close_descriptors_from(0);
  return true;
}

}  // namespace laptime
