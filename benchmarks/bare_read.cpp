// bare_read PID INTERVAL: the floor for a monitor. It wakes and reads six files of /proc, and does nothing with them.
// With PID 0 it only wakes.
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "base/file.h"

int main(int count, char** arguments) {
  if (count != 3) return 2;
  const std::string process = std::string("/proc/") + arguments[1];
  const std::chrono::duration<double> interval(std::strtod(arguments[2], nullptr));
  std::vector<laptime::FileDescriptor> files;
  for (const std::string& path : std::vector<std::string>{process + "/stat", process + "/statm", process + "/io",
                                                          "/proc/stat", "/proc/meminfo", "/proc/net/dev"}) {
    if (process != "/proc/0") files.push_back(laptime::FileDescriptor::open(path, O_RDONLY));
  }
  std::array<char, 65'536> buffer{};
  for (auto next = std::chrono::steady_clock::now() + interval;; next += interval) {
    for (const auto& file : files) {
      if (pread(file.get(), buffer.data(), buffer.size(), 0) < 0) return 0;
    }
    std::this_thread::sleep_until(next);
  }
}
