// Under Yama's scope 1, Ubuntu's default, only a process and its ancestors may read its memory, and the monitor is no
// ancestor. Linux checks that as /proc/PID/mem is opened. So the monitor posts the pids that it was denied, and an
// ancestor opens the file, read-only, and lends it the descriptor. PR_SET_PTRACER would not do: no child inherits it,
// and it would replace the program's own choice, on which MPI relies.
#pragma once

#include <span>
#include <vector>

#include "collect/ipc/monitor_socket.h"
#include "collect/ipc/shared_segment.h"

namespace laptime::inline collect::inline ipc {

// kernel.yama.ptrace_scope, or 0 without Yama.
std::int64_t yama_scope();
inline bool needs_memory_loans() { return yama_scope() == 1; }

// Neither blocks, nor does anything where no loans are needed.
void lend_own_memory(const SegmentHeader& page);
void lend_wanted_memory(SegmentHeader& page);

// The monitor's side.
class MemoryLoans {
 public:
  explicit MemoryLoans(SegmentHeader& page);

  void ask_for(std::span<const pid_t> pids);
  // Those that have come since the last call.
  std::vector<Parcel> take();

 private:
  SegmentHeader* page_;
  FileDescriptor listener_;
  std::vector<FileDescriptor> silent_;  // connections whose message had not come yet
};

}  // namespace laptime::inline collect::inline ipc
