#pragma once

#include <memory>
#include <string>
#include <vector>

#include "analysis/laps/cells.h"
#include "analysis/metrics/decimation.h"
#include "analysis/metrics/metrics.h"

namespace laptime::inline analysis::inline metrics {

struct TimelineRequest {
  CellChoice cells;
  std::vector<std::string> metrics;
  std::string level;  // empty for the first that was recorded
  bool fold_idle = true;
  // Only so many of the latest seconds, whether cells ran or not.
  std::optional<double> window_s;
  std::size_t most_values = 28'000;
  std::string host;  // empty for the first
};

// The samples of a recording, ready to be drawn.
struct Timeline {
  std::string level;
  TimeAxis axis;
  Nanos origin = 0;  // the recording's start, on the axis's clock
  // What shades the plot: cells or, without any, the outermost regions.
  std::vector<const Lap*> laps;
  // Other hosts', on the axis's clock. `laps` points to them, so a timeline can only be moved.
  std::vector<std::unique_ptr<Lap>> moved_laps;
  std::vector<MetricChart> metrics;
  Curves curves;  // in the order of the metrics' traces
};

// Throws if the request is wrong or there are no samples.
Timeline make_timeline(const Recording& recording, const Summary& summary, const TimelineRequest& request);

// Of the owner's host, or else the first. Without samples, these give null and throw.
const Stream* find_main_monitor(const Recording& recording);
const Stream& main_monitor(const Recording& recording);

}  // namespace laptime::inline analysis::inline metrics
