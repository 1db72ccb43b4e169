#include "base/system_root.h"

#include "base/file.h"
#include "base/text.h"

namespace laptime {

SystemRoot SystemRoot::from_environment() {
  SystemRoot root;
  root.devices_ = environment("LAPTIME_DEVICE_ROOT").value_or("");
  return root;
}

std::string SystemRoot::proc(std::string_view name) const { return processes_ + "/proc/" + std::string(name); }

std::string SystemRoot::cpu_info() const {
  const std::string with_devices = devices_ + "/proc/cpuinfo";
  return path_exists(with_devices) ? with_devices : proc("cpuinfo");
}

std::string SystemRoot::proc(pid_t pid, std::string_view name) const {
  return proc(std::to_string(pid) + "/" + std::string(name));
}

}  // namespace laptime
