#include "collect/ipc/segment_socket.h"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>

#include "base/threads.h"
#include "base/waiting.h"
#include "collect/ipc/monitor_socket.h"

namespace laptime::inline collect::inline ipc {
namespace {

constexpr std::string_view kSegmentService;
constexpr Nanos kAnswerPatience = 2 * kSecond;

}  // namespace

SegmentServer::SegmentServer(const std::string& recording, int segment)
    : listener_(listen_for(kSegmentService, recording)) {
  if (listener_) thread_ = start_without_signals([this, segment] { serve(segment); });
}

SegmentServer::~SegmentServer() {
  if (!thread_.joinable()) return;
  shutdown(listener_.get(), SHUT_RDWR);
  thread_.join();
}

void SegmentServer::serve(int segment) const {
  while (true) {
    const FileDescriptor connection(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!connection && errno != EINTR && errno != ECONNABORTED) return;
    if (is_own_user(connection)) send_descriptor(connection, segment);
  }
}

FileDescriptor request_segment(const std::string& recording, pid_t monitor) {
  const FileDescriptor connection = connect_to(kSegmentService, recording, monitor);
  if (!connection) return {};
  pollfd answer{.fd = connection.get(), .events = POLLIN};
  poll_until(kAnswerPatience, 0, [&] { return poll(&answer, 1, /*timeout=*/100) > 0; });
  return receive_descriptor(connection).descriptor;
}

}  // namespace laptime::inline collect::inline ipc
