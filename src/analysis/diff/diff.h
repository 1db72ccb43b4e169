#pragma once

#include <array>
#include <string>
#include <vector>

#include "analysis/laps/summary.h"
#include "store/window.h"

namespace laptime::inline analysis::inline diff {

inline constexpr std::array kComparedMeasures{Measure::kWall,    Measure::kCpu,           Measure::kPeakMemory,
                                              Measure::kRead,    Measure::kWrite,         Measure::kEnergy,
                                              Measure::kGpuBusy, Measure::kGpuPeakTensors};

// From this many runs on each side, noise is measured rather than assumed.
inline constexpr std::size_t kRunsForSpread = 3;

// One measure on two sides, each the mean of its runs.
struct Change {
  OptionalDouble before;
  OptionalDouble after;
  OptionalDouble noise;  // a difference up to this says nothing

  // "lower", "higher" or "noise"; empty if a side is unknown.
  std::optional<std::string_view> verdict() const;
};

struct LapDiff {
  std::string name;
  std::size_t runs_before = 0;
  std::size_t runs_after = 0;
  std::array<Change, kComparedMeasures.size()> changes;
  double waiting_s = 0;    // the part of the wall time's noise that comes from waiting for a core
  bool is_nested = false;  // in another cell or region
};

LapDiff compare(std::string name, const std::vector<const Measures*>& before,
                const std::vector<const Measures*>& after);

// Each is a cell's number or a lap's name. All runs of the same code or name count. Throws, naming the valid ones.
LapDiff compare_laps(const Summary& summary, const std::string& before, const std::string& after);

// When the lap of that number or name ran. Throws likewise.
Window window_of_lap(const Summary& summary, const std::string& wanted);

// Cells pair up by their code, or else by their name; regions by their name. The totals come last.
std::vector<LapDiff> compare_recordings(const Summary& before, const Summary& after);

}  // namespace laptime::inline analysis::inline diff
