// Parsers for the files of /proc/PID.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/system_root.h"
#include "sensors/usage.h"

namespace laptime {

std::int64_t page_bytes();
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

  // A zombie with other threads has only lost its main thread.
  bool ended() const { return state == 'Z' && threads <= 1; }
};

// From statm.
struct Resident {
  std::int64_t address_space = 0;
  std::int64_t anonymous = 0;
  std::int64_t mapped = 0;  // files and shared memory

  std::int64_t total() const { return anonymous + mapped; }
  bool operator==(const Resident&) const = default;
};

// From status.
struct MemoryStatus {
  std::int64_t resident = 0;
  std::int64_t high_water = 0;
  std::int64_t swap = 0;
  std::int64_t shm = 0;
};

// From smaps_rollup: each page divided by the number of processes that map it.
struct PageShares {
  std::int64_t anonymous_resident = 0;
  std::int64_t anonymous = 0;
  std::int64_t mapped = 0;
  std::int64_t shm = 0;
};

std::optional<ProcStat> parse_stat(std::string_view text);
std::optional<ProcStat> read_stat(const SystemRoot& root, pid_t pid);
std::optional<Resident> parse_statm(std::string_view text);
std::optional<MemoryStatus> parse_status(std::string_view text);
std::optional<PageShares> parse_smaps_rollup(std::string_view text);
// All but the CPU time.
std::optional<Usage> parse_io(std::string_view text);

}  // namespace laptime
