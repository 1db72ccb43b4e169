#include "base/in_child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "base/error.h"
#include "base/file.h"

namespace laptime {

std::optional<std::string> in_child(const std::function<void()>& work) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return describe_errno(errno);
  const FileDescriptor from_child(ends[0]);
  FileDescriptor to_parent(ends[1]);
  const pid_t child = fork();
  if (child < 0) return describe_errno(errno);
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_DUMPABLE, 0);
    dup2(FileDescriptor::open("/dev/null", O_WRONLY).get(), STDERR_FILENO);
    try {
      work();
    } catch (const std::exception& error) {
      write_all(to_parent.get(), error.what());
      _exit(1);
    }
    _exit(0);
  }
  to_parent = {};
  std::array<char, 4096> message{};
  const ssize_t size = TEMP_FAILURE_RETRY(read(from_child.get(), message.data(), message.size()));
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  if (size > 0) return std::string(message.data(), static_cast<std::size_t>(size));
  if (WIFSIGNALED(status)) return std::string("the library crashed on it: ") + strsignal(WTERMSIG(status));
  return WEXITSTATUS(status) == 0 ? std::nullopt : std::optional<std::string>("the library gave up on it");
}

}  // namespace laptime
