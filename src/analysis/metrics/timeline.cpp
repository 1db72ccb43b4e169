#include "analysis/metrics/timeline.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "format/step_tables.h"
#include "format/tables.h"

namespace laptime::inline analysis::inline metrics {
namespace {

constexpr std::size_t kFewestBuckets = 8;
constexpr std::size_t kMostBuckets = 2000;

std::vector<const Lap*> shading_laps(const Summary& summary, const TimelineRequest& request) {
  std::vector<const Lap*> laps;
  for (const NumberedCell& cell : choose_cells(summary, request.cells)) laps.push_back(cell.lap);
  const auto asks = [](const Lap* lap) { return only_asks_laptime(lap->source.value_or("")); };
  if (request.cells.ranges.empty() && !std::ranges::all_of(laps, asks)) std::erase_if(laps, asks);
  if (!laps.empty()) return laps;
  // Of a job, the first rank stands for all.
  const auto& ranks = summary.job.ranks;
  for (const Lap& lap : summary.laps) {
    const bool leads = lap.rank && !ranks.empty() ? lap.rank == ranks.front().number : lap.main;
    if (lap.kind == lap_kind::kRegion && leads && !lap.parent) laps.push_back(&lap);
  }
  return laps;
}

const Stream& monitor_on(const Recording& recording, const std::string& host) {
  const Stream* found = nullptr;
  for (const auto& stream : recording.streams()) {
    const bool fits = stream->writer().process.host == host && !recorded_levels(*stream).empty();
    if (fits && (found == nullptr || stream->size() > found->size())) found = stream.get();
  }
  if (found != nullptr) return *found;
  throw invalid(
      fmt::format("no host {} has samples here; `clocks` in the report's JSON lists the hosts", in_quotes(host)));
}

std::vector<std::unique_ptr<Lap>> move_to_clock_of(const Stream& monitor, const Recording& recording,
                                                   std::vector<const Lap*>& laps) {
  std::vector<std::unique_ptr<Lap>> moved;
  for (const Lap*& lap : laps) {
    const Nanos shift = recording.since_start(*lap->stream, 0) - recording.since_start(monitor, 0);
    if (shift == 0) continue;
    lap = moved.emplace_back(std::make_unique<Lap>(*lap)).get();
    moved.back()->start += shift;
    moved.back()->end += shift;
  }
  return moved;
}

TimeAxis axis_for(const Stream& monitor, const std::vector<const Lap*>& laps, const TimelineRequest& request) {
  const std::span<const Block> blocks = monitor.blocks(tables::kSamples);
  std::vector<TimeAxis::Span> busy{{blocks.front().earliest, blocks.back().latest}};
  if (request.window_s) {
    busy[0].from = std::max(busy[0].from, busy[0].to - static_cast<Nanos>(std::min(*request.window_s, 1e9) * kSecond));
  } else if (!laps.empty() && laps.front()->kind == lap_kind::kCell) {
    // Between a script's regions the program is at work, but between cells it waits for its user.
    busy.clear();
    for (const Lap* lap : laps) busy.push_back({lap->start, lap->end});
    std::ranges::sort(busy, {}, &TimeAxis::Span::from);
  }
  return {busy, request.fold_idle};
}

// Resident memory may pass the limit by mapped files, and misses files in tmpfs.
void add_memory_against_limit(const Summary& summary, const Stream& monitor, std::vector<MetricChart>& metrics) {
  const OptionalDouble peak = summary.total[Measure::kPeakMemory];
  const OptionalDouble difference = std::max(summary.memory.mapped_files, summary.memory.tmpfs);
  if (!is_worth_showing_apart(difference, peak, summary.memory_limit_bytes)) return;
  const std::vector<Column> columns = monitor.columns(tables::kSamples);
  const auto column = std::ranges::find(columns, "peak_unreclaimable_bytes", &Column::name);
  const auto memory = std::ranges::find(metrics, "memory", &MetricChart::key);
  if (column != columns.end() && memory != metrics.end()) memory->traces.push_back({"against limit", *column});
}

// Unasked for, a chart of nothing or of a trickle only takes room.
bool says_something(const MetricChart& metric, std::span<const std::vector<double>> curves) {
  double least = metric.key == "cpu" || metric.key == "gpu" ? -1 : 0;
  if (metric.key == "network") least = 100e3;
  if (metric.traces.front().column.name.starts_with(kUserMetricPrefix)) least = -HUGE_VAL;
  return std::ranges::any_of(curves, [&](const auto& curve) {
    return std::ranges::any_of(curve, [&](double value) { return value > least; });
  });
}

void drop_silent_metrics(Timeline& timeline, bool only_demote) {
  std::vector<MetricChart> metrics;
  std::vector<std::vector<double>> values;
  std::size_t next = 0;
  for (MetricChart& metric : timeline.metrics) {
    const auto curves = std::span(timeline.curves.values).subspan(next, metric.traces.size());
    next += curves.size();
    metric.is_main = metric.is_main && says_something(metric, curves);
    if (!metric.is_main && !only_demote) continue;
    std::vector<Trace> known;
    for (std::size_t index = 0; index < curves.size(); ++index) {
      if (std::ranges::all_of(curves[index], [](double value) { return std::isnan(value); })) continue;
      known.push_back(std::move(metric.traces[index]));
      values.push_back(std::move(curves[index]));
    }
    metric.traces = std::move(known);
    if (!metric.traces.empty()) metrics.push_back(std::move(metric));
  }
  timeline.metrics = std::move(metrics);
  timeline.curves.values = std::move(values);
}

}  // namespace

const Stream* find_main_monitor(const Recording& recording) {
  const Stream* monitor = recording.owners_monitor();
  for (const auto& stream : recording.streams()) {
    if (monitor == nullptr && stream->writer().role == role::kMonitor) monitor = stream.get();
  }
  const bool has_samples =
      monitor != nullptr && !monitor->blocks(tables::kSamples).empty() && !recorded_levels(*monitor).empty();
  return has_samples ? monitor : nullptr;
}

const Stream& main_monitor(const Recording& recording) {
  if (const Stream* monitor = find_main_monitor(recording)) return *monitor;
  throw invalid("this recording holds no samples; `laptime report` shows its laps");
}

Timeline make_timeline(const Recording& recording, const Summary& summary, const TimelineRequest& request) {
  const Stream& monitor = request.host.empty() ? main_monitor(recording) : monitor_on(recording, request.host);
  std::vector<const Lap*> laps = shading_laps(summary, request);
  std::vector<std::unique_ptr<Lap>> moved_laps = move_to_clock_of(monitor, recording, laps);
  Timeline timeline{.level = request.level.empty() ? recorded_levels(monitor).front() : request.level,
                    .axis = axis_for(monitor, laps, request),
                    .origin = -std::llround(recording.seconds_since_start(monitor, 0) * kSecond)};
  std::erase_if(laps,
                [&](const Lap* lap) { return lap->end < timeline.axis.from() || lap->start > timeline.axis.to(); });
  timeline.laps = std::move(laps);
  timeline.moved_laps = std::move(moved_laps);
  timeline.metrics = choose_metrics(summary, monitor, timeline.level, request.metrics);
  if (timeline.level == "process") add_memory_against_limit(summary, monitor, timeline.metrics);

  std::vector<Column> columns;
  for (const MetricChart& metric : timeline.metrics) {
    for (const Trace& trace : metric.traces) columns.push_back(trace.column);
  }
  const std::size_t buckets = std::clamp(request.most_values / 2 / (columns.size() + 2), kFewestBuckets, kMostBuckets);
  timeline.curves = decimate(monitor, columns, timeline.axis, buckets);
  const bool all = std::ranges::count(request.metrics, "all") > 0;
  if (request.metrics.empty() || all) drop_silent_metrics(timeline, all);
  return timeline;
}

}  // namespace laptime::inline analysis::inline metrics
