#include "collect/session/metric_log.h"

#include <bit>

#include "collect/session/recorder.h"
#include "format/step_tables.h"

namespace laptime::inline collect::inline session {

MetricLog& MetricLog::instance() {
  static auto* const log = new MetricLog;
  return *log;
}

void MetricLog::add(std::string name, double value) {
  constexpr std::size_t kMostWaiting = 4096;
  constexpr int kMostWrittenAtOnce = 250;
  Recorder& recorder = Recorder::instance();
  if (!recorder.is_recording()) return;
  for (const auto& segment : recorder.segments()) segment->page().metrics.set(name, value);
  const Nanos now = monotonic_now();
  waiting_.push_back({now, std::move(name), value});
  if (now - period_start_ >= 250 * kMillisecond) {
    period_start_ = now;
    added_in_period_ = 0;
  }
  if (++added_in_period_ <= kMostWrittenAtOnce || waiting_.size() >= kMostWaiting) flush();
}

void MetricLog::flush() {
  if (waiting_.empty()) return;
  Recorder::instance().add_rows([entries = std::exchange(waiting_, {})](RowSink& file) {
    for (const auto& [time, name, value] : entries)
      file.add_row(tables::metric_values(), time, {name, std::bit_cast<std::int64_t>(value)});
  });
}

}  // namespace laptime::inline collect::inline session
