#include "analysis/diff/regressions.h"

namespace laptime::inline analysis::inline diff {

std::vector<Regression> find_regressions(std::span<const LapDiff> comparisons, double threshold) {
  // Among a thousand quick tests, some always lose their core or meet the garbage collector for so long.
  constexpr double kLeastLossSeconds = 0.025;
  double new_laps_s = 0;
  for (const LapDiff& lap : comparisons) {
    if (lap.runs_before == 0 && !lap.is_nested)
      new_laps_s += lap.changes[0].after.value_or(0) * static_cast<double>(lap.runs_after);
  }
  std::vector<Regression> regressions;
  for (const LapDiff& lap : comparisons) {
    for (std::size_t index = 0; index < kComparedMeasures.size(); ++index) {
      const Measure measure = kComparedMeasures[index];
      const auto [before, after, noise] = lap.changes[index];
      const bool is_wall = measure == Measure::kWall;
      if (!before || !after || !noise ||
          (!is_wall && measure != Measure::kPeakMemory && measure != Measure::kGpuPeakTensors))
        continue;
      if (!is_wall && new_laps_s > 0 && &lap == &comparisons.back()) continue;
      // A new test makes the total longer, and nothing slower.
      const double growth = *after - *before - (is_wall && &lap == &comparisons.back() ? new_laps_s : 0);
      if (growth > *noise && growth > threshold * *before &&
          (!is_wall || growth * static_cast<double>(lap.runs_after) >= kLeastLossSeconds))
        regressions.push_back({lap.name, measure, *before, *after});
    }
  }
  return regressions;
}

}  // namespace laptime::inline analysis::inline diff
