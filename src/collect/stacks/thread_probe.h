#pragma once

#include <optional>
#include <string>

#include "base/clock.h"
#include "base/file.h"
#include "format/thread_wait.h"

namespace laptime::inline collect::inline stacks {

// What /proc says of one thread of another process.
class ThreadProbe {
 public:
  ThreadProbe(pid_t process, pid_t thread);

  struct Clocks {
    Nanos cpu = 0;
    Nanos queued = 0;
    std::int64_t turns = 0;

    bool operator==(const Clocks&) const = default;
  };
  // Empty where the kernel doesn't keep them.
  std::optional<Clocks> clocks();
  // Quick. Most waits are unknown to it.
  ThreadWait state();
  // With the cause of a wait, as far as the kernel tells it.
  ThreadWait wait();
  std::string name() const;

 private:
  std::string folder_;
  PolledFile schedstat_;
  PolledFile stat_;
};

// `function` is the kernel's function in which it sleeps, and `call` is /proc/PID/syscall. Either may be empty, since
// Yama hides the second, and many kernels before 5.16 the first.
ThreadWait wait_named_by(std::string_view function, std::string_view call);

}  // namespace laptime::inline collect::inline stacks
