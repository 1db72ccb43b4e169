#include "importers/live_trace.h"

#include <algorithm>

namespace laptime {
namespace {

// The quickest of a few tries was not interrupted.
Nanos wall_ahead_of_monotonic() {
  std::pair<Nanos, Nanos> best{INT64_MAX, 0};
  for (int attempt = 0; attempt < 5; ++attempt) {
    const Nanos before = monotonic_now();
    const Nanos wall = wall_now();
    const Nanos length = monotonic_now() - before;
    best = std::min(best, {length, wall - before - length / 2});
  }
  return best.second;
}

// Our own callback has the same operator, but Kineto's clock may be some microseconds off. So each launch names its
// operator, and the analysis finds the nearest of that name.
void keep_launches_alone(OperatorLog& log) {
  log.sort();
  std::vector<const HostSpan*> open;
  for (HostSpan& span : log.spans) {
    while (!open.empty() && (open.back()->thread != span.thread || open.back()->end() <= span.start)) open.pop_back();
    if (span.kind == SpanKind::kOperator) open.push_back(&span);
    if (span.kind == SpanKind::kLaunch && !open.empty()) span.inputs = open.back()->name;
  }
  std::erase_if(log.spans, [](const HostSpan& span) { return span.kind != SpanKind::kLaunch; });
}

}  // namespace

FrameworkTrace read_live_trace(const std::string& file, bool only_devices) {
  InputStream input(file);
  FrameworkTrace trace = read_framework_trace(input);
  if (only_devices) keep_launches_alone(trace.log);
  trace.pool_work.add_help(trace.log);
  const Nanos shift = trace.base_time - wall_ahead_of_monotonic();
  for (HostSpan& span : trace.log.spans) span.start += shift;
  for (DeviceWork& work : trace.log.work) work.start += shift;
  return trace;
}

}  // namespace laptime
