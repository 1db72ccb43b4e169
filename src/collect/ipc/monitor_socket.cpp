#include "collect/ipc/monitor_socket.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "base/namespaces.h"
#include "base/text.h"

namespace laptime::inline collect::inline ipc {
namespace {

sockaddr_un address_for(std::string_view service, const std::string& recording, pid_t monitor) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::string name =
      fmt::format("laptime-{}-{}-{}{}", digest_of(recording), own_namespace("pid"), monitor, service);
  name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  return address;
}

std::optional<ucred> peer_of(const FileDescriptor& connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 ? std::optional(peer) : std::nullopt;
}

// A pid, with room for one descriptor.
struct Envelope {
  pid_t pid = 0;
  iovec data{&pid, sizeof pid};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

}  // namespace

FileDescriptor listen_for(std::string_view service, const std::string& recording, int flags) {
  FileDescriptor listener(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0));
  const sockaddr_un address = address_for(service, recording, getpid());
  if (!listener || bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0)
    return {};
  return listener;
}

// All users whom a namespace doesn't map appear under one id, which proves nothing.
bool is_own_user(const FileDescriptor& connection) {
  constexpr std::int64_t kUsualOverflowUser = 65'534;
  const auto peer = peer_of(connection);
  if (!peer || peer->uid != geteuid()) return false;
  return peer->uid != read_integer("/proc/sys/kernel/overflowuid").value_or(kUsualOverflowUser) ||
         read_line("/proc/self/uid_map").value_or("").ends_with(" 4294967295");
}

FileDescriptor connect_to(std::string_view service, const std::string& recording, pid_t monitor) {
  FileDescriptor connection(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const sockaddr_un address = address_for(service, recording, monitor);
  if (!connection || connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    return {};
  // Anyone can listen under an abstract name.
  const auto peer = peer_of(connection);
  if (!peer || peer->pid != monitor || peer->uid != geteuid()) return {};
  return connection;
}

void send_descriptor(const FileDescriptor& connection, int descriptor, pid_t pid) {
  Envelope envelope{pid};
  cmsghdr* header = CMSG_FIRSTHDR(&envelope.message);
  header->cmsg_len = CMSG_LEN(sizeof descriptor);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
  sendmsg(connection.get(), &envelope.message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

Parcel receive_descriptor(const FileDescriptor& connection) {
  Envelope envelope;
  if (recvmsg(connection.get(), &envelope.message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) <= 0) return {};
  const cmsghdr* header = CMSG_FIRSTHDR(&envelope.message);
  int descriptor = -1;
  if (header != nullptr && header->cmsg_type == SCM_RIGHTS && header->cmsg_len == CMSG_LEN(sizeof descriptor))
    std::memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
  return {FileDescriptor(descriptor), envelope.pid};
}

}  // namespace laptime::inline collect::inline ipc
