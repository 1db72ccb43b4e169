// A process in another user namespace may not open /proc/PID/fd, so the monitor also hands out the shared segment's
// descriptor over a socket.
#pragma once

#include <sys/types.h>

#include <string>
#include <thread>

#include "base/file.h"

namespace laptime::inline collect::inline ipc {

// Answers the processes of its own user, on a thread of its own. Does nothing where it can't listen.
class SegmentServer {
 public:
  SegmentServer(const std::string& recording, int segment);
  SegmentServer(const SegmentServer&) = delete;
  SegmentServer& operator=(const SegmentServer&) = delete;
  ~SegmentServer();

 private:
  void serve(int segment) const;

  FileDescriptor listener_;
  std::thread thread_;
};

// False unless that monitor shares this process's pid and network namespaces, and answers within two seconds.
FileDescriptor request_segment(const std::string& recording, pid_t monitor);

}  // namespace laptime::inline collect::inline ipc
