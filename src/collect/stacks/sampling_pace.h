#pragma once

#include "base/clock.h"
#include "base/random.h"

namespace laptime::inline collect::inline stacks {

// Chooses the pause before the next sample of stacks.
//
// A young lap needs many samples to tell its lines apart, and an old one has them. So the rate starts at five times the
// monitor's own, and falls to that within a minute. Where samples are dear, a budget of CPU time lowers it by half at
// most, and only a far larger budget lowers it further. The pauses are random, so that they keep step with no loop.
class SamplingPace {
 public:
  explicit SamplingPace(Nanos now) : young_since_(now), random_(static_cast<std::uint64_t>(now)) {}

  // A cell or a profile has begun.
  void restart(Nanos now) { young_since_ = now; }
  // `cost` is the CPU time since the last call, `interval` the monitor's, and `busy` the processes that have run.
  Nanos pause(Nanos now, Nanos cost, Nanos interval, int busy);

 private:
  Nanos young_since_;
  double mean_cost_ = 50 * kMicrosecond;
  Random random_;
};

}  // namespace laptime::inline collect::inline stacks
