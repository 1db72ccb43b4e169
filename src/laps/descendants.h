#pragma once

#include <functional>
#include <map>
#include <memory>

#include "sensors/process_tree.h"

namespace laptime {

// This process's descendants, from one edge of a lap to the next.
class Descendants {
 public:
  // False if one vanished meanwhile, so that the usage may be short.
  bool refresh();
  // Without those that this process has reaped.
  Usage usage() const;

  struct Memory {
    bool any = false;  // at either edge
    std::int64_t now = 0;
    std::int64_t throughout = 0;
    std::int64_t peak = 0;
    std::int64_t largest_reset = 0;
  };
  // Once an edge. `monitors_bytes` may be a sample old, and `told_spike` comes from those that reset their own
  // high-water marks. The marks of those for which `may_reset` holds are reset here.
  Memory measure(std::int64_t monitors_bytes, std::int64_t told_spike, const std::function<bool(pid_t)>& may_reset);
  bool any_at_last_edge() const { return !seen_.empty(); }

 private:
  struct Seen {
    Resident resident;
    std::int64_t high_water = 0;
  };

  std::unique_ptr<ProcessTree> tree_;
  std::map<pid_t, Seen> seen_;
  std::int64_t bytes_ = 0;
  std::int64_t monitors_bytes_ = 0;
};

}  // namespace laptime
