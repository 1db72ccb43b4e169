#pragma once

#include <string>
#include <string_view>

#include "base/system_root.h"
#include "sensors/sensor.h"

namespace laptime {

struct Limit {
  Reading value;
  std::string source;

  // On a tie the source that came first stays.
  bool tighten(Reading candidate, std::string_view candidate_source);
};

// What this process may use: the tightest of the host, its affinity, its cgroups and its Slurm allocation.
struct Limits {
  Limit millicpus;
  Limit memory_bytes;
  // The cgroups that set a quota and a memory limit, if any does.
  std::string quota_cgroup;
  std::string memory_cgroup;
};

Reading affinity_cpus();
Limits find_limits(const SystemRoot& root, Reading affinity);

}  // namespace laptime
