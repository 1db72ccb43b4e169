#include "base/cpus.h"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace laptime {
namespace {

constexpr int kMostCpus = 16'384;
using CpuMask = std::array<cpu_set_t, kMostCpus / CPU_SETSIZE>;

}  // namespace

std::vector<int> parse_cpu_list(std::string_view text) {
  std::vector<int> cpus;
  for (std::string_view range : split(text, ',')) {
    const auto first = parse_integer(take_until(range, '-'));
    if (!first || *first >= kMostCpus) continue;
    const std::int64_t last = std::min<std::int64_t>(parse_integer(range).value_or(*first), kMostCpus - 1);
    for (std::int64_t cpu = *first; cpu <= last && cpus.size() < kMostCpus; ++cpu)
      cpus.push_back(static_cast<int>(cpu));
  }
  return cpus;
}

std::string format_cpu_list(std::span<const int> sorted_cpus) {
  std::string text;
  for (std::size_t first = 0, last = 0; first < sorted_cpus.size(); first = ++last) {
    while (last + 1 < sorted_cpus.size() && sorted_cpus[last + 1] == sorted_cpus[last] + 1) ++last;
    text += fmt::format("{}{}", text.empty() ? "" : ",", sorted_cpus[first]);
    if (last > first) text += fmt::format("-{}", sorted_cpus[last]);
  }
  return text;
}

std::vector<int> affinity_of(pid_t thread) {
  CpuMask mask{};
  if (sched_getaffinity(thread, sizeof mask, mask.data()) != 0) return {};
  const auto count = static_cast<std::size_t>(CPU_COUNT_S(sizeof mask, mask.data()));
  std::vector<int> cpus;
  for (int cpu = 0; cpus.size() < count; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.push_back(cpu);
  }
  return cpus;
}

bool set_affinity(std::span<const int> cpus) {
  CpuMask mask{};
  for (const int cpu : cpus) CPU_SET_S(cpu, sizeof mask, mask.data());
  return sched_setaffinity(0, sizeof mask, mask.data()) == 0;
}

}  // namespace laptime
