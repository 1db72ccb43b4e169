// Unix sockets by which a monitor and the processes of its user pass descriptors (SCM_RIGHTS). Their names are
// abstract, so they leave no file behind.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "base/file.h"

namespace laptime::inline collect::inline ipc {

// For the monitor. False if it can't listen. `flags` are those of socket().
FileDescriptor listen_for(std::string_view service, const std::string& recording, int flags = 0);
bool is_own_user(const FileDescriptor& connection);

// It never blocks. False unless that monitor shares this process's pid and network namespaces.
FileDescriptor connect_to(std::string_view service, const std::string& recording, pid_t monitor);

struct Parcel {
  FileDescriptor descriptor;
  pid_t pid = 0;  // of the process that it is about
};
// Neither blocks.
void send_descriptor(const FileDescriptor& connection, int descriptor, pid_t pid = 0);
Parcel receive_descriptor(const FileDescriptor& connection);

}  // namespace laptime::inline collect::inline ipc
