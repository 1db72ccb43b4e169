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
// `of_all_tasks` is for the ranks of a job together, on this host.
Limits find_limits(const SystemRoot& root, Reading affinity, bool of_all_tasks = false);
// Lets this thread run wherever that process may, too.
void widen_affinity_by(pid_t pid);

}  // namespace laptime
