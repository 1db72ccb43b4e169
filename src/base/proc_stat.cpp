#include "base/proc_stat.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <map>

#include "base/file.h"
#include "base/kernel_count.h"
#include "base/text.h"

namespace laptime {
namespace {

// From the kernel's include/linux/sched.h.
constexpr std::int64_t kForkedWithoutExec = 0x40;
constexpr std::int64_t kKernelThread = 0x200000;

// Numbered as in proc_pid_stat(5).
enum StatField : std::uint8_t {
  kState = 3,
  kParent = 4,
  kFlags = 9,
  kMinorFaults = 10,
  kChildrenMinorFaults = 11,
  kMajorFaults = 12,
  kSystemTicks = 15,
  kChildrenUserTicks = 16,
  kChildrenSystemTicks = 17,
  kThreads = 20,
  kStartTicks = 22,
  kResidentPages = 24,
  kIgnoredSignals = 33,
  kExitStatus = 52,
};

// `rest` is what follows the ignored signals.
std::optional<int> exit_status_in(std::string_view state, std::string_view rest) {
  if (state != "Z" && state != "X") return std::nullopt;
  skip_words(rest, kExitStatus - kIgnoredSignals - 1);
  const auto status = take_integer(rest);
  return status ? std::optional(static_cast<int>(*status)) : std::nullopt;
}

}  // namespace

Nanos clock_tick() { return kSecond / sysconf(_SC_CLK_TCK); }

std::optional<ProcStat> parse_stat(std::string_view text) {
  // The name may hold spaces, brackets and line breaks; only the last bracket is sure to end it.
  const std::size_t open = text.find('(');
  const std::size_t close = text.rfind(')');
  if (open == std::string_view::npos || close == std::string_view::npos || close < open) return std::nullopt;
  std::string_view rest = text.substr(close + 1);
  std::array<std::string_view, kIgnoredSignals + 1> fields;
  for (std::size_t field = kState; field < fields.size(); ++field) fields[field] = take_word(rest);
  if (fields.back().empty()) return std::nullopt;
  const auto number = [&](StatField field, std::int64_t unit = 1) {
    return as_count(parse_integer(fields[field]), unit).value_or(0);
  };
  const std::int64_t ignored_signals = parse_integer(fields[kIgnoredSignals]).value_or(0);
  return ProcStat{.name = std::string(text.substr(open + 1, close - open - 1)),
                  .state = fields[kState].front(),
                  .parent = static_cast<pid_t>(number(kParent)),
                  .forked = (number(kFlags) & kForkedWithoutExec) != 0,
                  .kernel_thread = (number(kFlags) & kKernelThread) != 0,
                  .discards_children = ((ignored_signals >> (SIGCHLD - 1)) & 1) != 0,
                  .faults = number(kMinorFaults) + number(kMajorFaults),
                  .children_faults = number(kChildrenMinorFaults),
                  .kernel_cpu = number(kSystemTicks, clock_tick()),
                  .children_cpu = number(kChildrenUserTicks, clock_tick()) + number(kChildrenSystemTicks, clock_tick()),
                  .threads = number(kThreads),
                  .start_ticks = number(kStartTicks),
                  .resident_pages = number(kResidentPages),
                  .exit_status = exit_status_in(fields[kState], rest)};
}

std::optional<ProcStat> read_stat(const SystemRoot& root, pid_t pid) {
  return parse_stat(PolledFile(root.proc(pid, "stat")).read().value_or(""));
}

std::vector<pid_t> list_processes(const SystemRoot& root) {
  std::vector<pid_t> pids;
  for (const std::string& name : list_folder(root.proc())) {
    if (const auto pid = parse_integer(name)) pids.push_back(static_cast<pid_t>(*pid));
  }
  std::ranges::sort(pids);
  return pids;
}

std::vector<pid_t> scan_descendants(const SystemRoot& root, pid_t top) {
  std::multimap<pid_t, pid_t> children;
  for (const pid_t pid : list_processes(root)) {
    if (const auto stat = read_stat(root, pid)) children.emplace(stat->parent, pid);
  }
  std::vector<pid_t> found{top};
  for (std::size_t next = 0; next < found.size(); ++next) {
    while (const auto child = children.extract(found[next])) found.push_back(child.mapped());
  }
  found.erase(found.begin());
  return found;
}

std::vector<pid_t> ancestors_of(const SystemRoot& root, pid_t pid, std::size_t generations) {
  std::vector<pid_t> ancestors;
  while (ancestors.size() < generations) {
    const auto stat = read_stat(root, pid);
    if (!stat || stat->parent == 0) break;
    pid = ancestors.emplace_back(stat->parent);
  }
  return ancestors;
}

std::vector<pid_t> own_ancestors(std::size_t generations) {
  std::vector<pid_t> ancestors = ancestors_of(SystemRoot(), getppid(), generations - 1);
  ancestors.insert(ancestors.begin(), getppid());
  return ancestors;
}

}  // namespace laptime
