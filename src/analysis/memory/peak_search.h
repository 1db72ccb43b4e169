// Finds the moment at which a program's memory was highest.
//
// A process's memory is its sampled blocks, known at each event, and a rest, known only at each poll. So between two
// polls it was at most the blocks' highest sum plus the larger of the two rests. Of the stretches that may have reached
// the measured peak, the one with the most in blocks is taken. That sum is lowered by its sampling error, or else the
// noisiest of many like steps would win.
#pragma once

#include <span>
#include <vector>

#include "store/allocation_log.h"

namespace laptime::inline analysis::inline memory {

// A sum of samples, with its variance.
struct SampledSum {
  double bytes = 0;
  double variance = 0;

  void add(const LiveBlock& block, double full_bytes, double change_of_share);
  double lower_bound() const;
};

// Between two polls of one process.
struct PollStretch {
  Nanos from = 0;
  Nanos to = 0;
  std::int64_t events = 0;  // how many there had been at its highest
  double score = 0;         // the lower bound of the blocks' sum then
  double ceiling = 0;       // the most that the process can have had
  double floor = 0;         // the least that its highest was
};
using PollStretches = std::array<std::vector<PollStretch>, kMemorySpaces>;

// Its ceilings are less `shared_bytes`, which a child has in common with its parent.
PollStretches poll_stretches(const AllocationLog& log, const Window& window, double shared_bytes);

// A time within which no process has a poll, with the sums of their stretches.
struct JointStretch {
  Nanos time = 0;
  double score = 0;
  double ceiling = 0;
};
std::vector<JointStretch> join_stretches(std::span<const std::vector<PollStretch>*> processes);

// `stretches` must not be empty.
const JointStretch& peak_among(std::span<const JointStretch> stretches, double measured_bytes);

}  // namespace laptime::inline analysis::inline memory
