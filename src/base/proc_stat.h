// Which processes there are, and what /proc/PID/stat says of each.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/system_root.h"

namespace laptime {

Nanos clock_tick();

struct ProcStat {
  std::string name;
  char state = '?';
  pid_t parent = 0;
  bool forked = false;  // has not called exec since, so it may share pages with its parent
  bool kernel_thread = false;
  bool discards_children = false;  // ignores SIGCHLD, so their usage is never added to its own
  std::int64_t faults = 0;
  std::int64_t children_faults = 0;
  Nanos kernel_cpu = 0;
  Nanos children_cpu = 0;
  std::int64_t threads = 0;
  std::int64_t start_ticks = 0;
  std::int64_t resident_pages = 0;
  std::optional<int> exit_status;  // as from wait(), while it is a zombie or being reaped

  // A zombie with other threads has only lost its main thread.
  bool ended() const { return state == 'Z' && threads <= 1; }
};

std::optional<ProcStat> parse_stat(std::string_view text);
std::optional<ProcStat> read_stat(const SystemRoot& root, pid_t pid);

// Ascending.
std::vector<pid_t> list_processes(const SystemRoot& root);
// Parents before their children. It reads every process of the machine.
std::vector<pid_t> scan_descendants(const SystemRoot& root, pid_t top);
// The parent first, and at most `generations`.
std::vector<pid_t> ancestors_of(const SystemRoot& root, pid_t pid, std::size_t generations);
std::vector<pid_t> own_ancestors(std::size_t generations);

}  // namespace laptime
