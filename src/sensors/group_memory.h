#pragma once

#include <span>
#include <unordered_map>

#include "sensors/process_group.h"

namespace laptime {

struct Footprint {
  std::int64_t bytes = 0;
  std::int64_t peak_bytes = 0;  // since the update before
  std::int64_t shm_bytes = 0;
  std::int64_t swap_bytes = 0;
};

// The memory of several processes, with shared pages counted once.
//
// The kernel tells each process's share of its pages only at 13 ms per GiB, so this works from resident sizes, which
// are free. A fork starts with its parent's anonymous pages, which are counted at the parent; mapped files and shared
// memory are taken to be the same in all. Whatever could make that wrong, such as page faults that copy a shared page,
// adds to a doubt. When the doubt is large, the owner calls calibrate() to ask the kernel.
class GroupMemory {
 public:
  // After each refresh of the group.
  void update(const ProcessGroup& group);
  bool in_doubt() const;
  void calibrate(ProcessGroup& group);

  // For the whole group, or for a process and its descendants; parents come first.
  Footprint footprint(std::span<const Process* const> processes) const;

 private:
  struct Pages {
    Resident resident;
    std::int64_t faults = 0;
    std::int64_t inherited = 0;   // anonymous pages that are counted at an ancestor
    std::int64_t own_before = 0;  // the other anonymous pages, at the update before
    std::int64_t inherited_before = 0;
    std::int64_t mapped_share = 0;  // these three at the last calibration
    std::int64_t shm_share = 0;
    std::int64_t mapped_then = 0;
  };

  void admit_fork(const Process& fork, const ProcessGroup& group, Pages& pages);
  void add_doubt_about(const Process& process, const Pages& before);

  std::unordered_map<pid_t, Pages> pages_;
  std::int64_t anonymous_doubt_ = 0;
  std::int64_t mapped_doubt_ = 0;
  std::int64_t total_ = 0;
  bool just_calibrated_ = false;
};

}  // namespace laptime
