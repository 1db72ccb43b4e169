// Sets of CPUs, by their numbers.
#pragma once

#include <sys/types.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace laptime {

// As in "0-3,8".
std::vector<int> parse_cpu_list(std::string_view text);
std::string format_cpu_list(std::span<const int> sorted_cpus);

// Where that thread may run, by default this one. Empty if the kernel won't say.
std::vector<int> affinity_of(pid_t thread = 0);
// Of this thread. On failure errno is set.
bool set_affinity(std::span<const int> cpus);

}  // namespace laptime
