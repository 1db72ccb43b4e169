#pragma once

#include "format/stack_snapshot.h"

namespace laptime::inline analysis::inline stacks {

// The threads that have the same stack.
struct StackGroup {
  struct Member {
    const SnapshotProcess* process = nullptr;
    const SnapshotThread* thread = nullptr;
  };

  std::vector<Member> members;
  // Its main threads are fewer than those of their siblings in some other group.
  bool is_odd = false;

  const SnapshotThread& first() const { return *members.front().thread; }
};

// Of the Python processes. The odd ones come first, and main threads before the others.
std::vector<StackGroup> group_stacks(const StackSnapshot& snapshot);

}  // namespace laptime::inline analysis::inline stacks
