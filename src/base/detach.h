#pragma once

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

}  // namespace laptime
