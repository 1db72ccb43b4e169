// Waiting for other processes, for which the standard library has nothing.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <thread>

#include "base/clock.h"

namespace laptime {

// Asks after each nap. False if the patience runs out first.
template <typename Done>
bool poll_until(Nanos patience, Nanos nap, const Done& done) {
  const Nanos deadline = monotonic_now() + patience;
  while (!done()) {
    if (monotonic_now() >= deadline) return false;
    std::this_thread::sleep_for(std::chrono::nanoseconds(nap));
  }
  return true;
}

// A count in shared memory whose change can be waited for.
using Bell = std::atomic<std::uint32_t>;

inline void ring_bell(Bell& bell) {
  ++bell;
  syscall(SYS_futex, &bell, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

inline void wait_for_bell(Bell& bell, std::uint32_t rings_seen, std::optional<Nanos> patience) {
  const timespec timeout = to_timespec(patience.value_or(0));
  syscall(SYS_futex, &bell, FUTEX_WAIT, rings_seen, patience ? &timeout : nullptr, nullptr, 0);
}

}  // namespace laptime
