// The gate of `laptime diff --threshold`.
#pragma once

#include "analysis/diff/diff.h"

namespace laptime::inline analysis::inline diff {

struct Regression {
  std::string lap;
  Measure measure = Measure::kWall;
  double before = 0;
  double after = 0;
};

// The wall times and peaks of memory that have grown by more than their noise and than that share. More CPU time is no
// regression, since it is also the price of more threads. The total comes last in `comparisons`.
std::vector<Regression> find_regressions(std::span<const LapDiff> comparisons, double threshold);

}  // namespace laptime::inline analysis::inline diff
