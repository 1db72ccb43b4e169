// Replays one process after the other, and adds its state at the chosen moments to a MemoryProfile.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "analysis/memory/memory_profile.h"
#include "store/allocation_log.h"
#include "store/layer_tree.h"
#include "store/sources.h"

namespace laptime::inline analysis::inline memory {

struct SnapshotRequest {
  std::int64_t events = 0;  // after so many
  std::size_t space = 0;
  std::optional<std::size_t> step;  // of the timeline, or else it is the peak
};

struct ProcessQuestions {
  Window window;
  bool is_main = false;
  bool retains = false;                    // what a process has when it ends before the profile is not retained
  std::vector<SnapshotRequest> snapshots;  // by their events
};

class MemoryTally {
 public:
  MemoryTally(MemoryProfile& profile, std::size_t timeline_steps) : profile_(&profile), steps_(timeline_steps) {}

  void add_process(const AllocationLog& log, const Sources& sources, const ProcessQuestions& questions);
  void finish();

 private:
  class Replay;

  MemoryProfile* profile_;
  std::size_t steps_;
  std::map<std::pair<std::optional<std::string_view>, std::optional<std::int64_t>>, std::size_t> line_indices_;
  std::vector<double> largest_source_;  // by line: what the stack that gave its callers has allocated
  LayerTree layers_;
  std::map<LayerId, double> activations_;
};

}  // namespace laptime::inline analysis::inline memory
