#pragma once

#include "analysis/laps/summary.h"
#include "format/stack_snapshot.h"

namespace laptime::inline analysis::inline stacks {

struct LastStacks {
  enum class Moment : std::uint8_t { kNow, kHang, kEnd };

  Moment moment = Moment::kEnd;
  Nanos time = 0;  // since the recording's start
  StackSnapshot snapshot;
};

// The newest of a live recording. Of any other, those of its last hang, or else those with which it ended.
LastStacks last_stacks(const Recording& recording, const Summary& summary);

// Where the process of a lap that died was last seen. Empty if it was not.
std::vector<SnapshotFrame> stack_at_death(const Recording& recording, const Lap& lap);

}  // namespace laptime::inline analysis::inline stacks
