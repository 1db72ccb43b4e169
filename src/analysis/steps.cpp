#include "analysis/steps.h"

#include <algorithm>
#include <map>
#include <string>

#include "analysis/intervals.h"

namespace laptime {
namespace {

// The first begins with the first data or layer, and so without the making of the model.
std::vector<Interval> steps_by_optimizer(const OperatorLog& log) {
  std::vector<Interval> updates;
  std::vector<Nanos> backward;
  Nanos first = INT64_MAX;
  for (const HostSpan& span : log.spans) {
    const std::string_view note = span.kind == SpanKind::kAnnotation ? log.texts[span.name] : "";
    if (note.starts_with("Optimizer.step#")) updates.push_back({span.start, span.end()});
    if (span.pass == Pass::kBackward) backward.push_back(span.start);
    if (span.scope != 0 || span.kind == SpanKind::kLayer || note.starts_with("enumerate(DataLoader)"))
      first = std::min(first, span.start);
  }
  std::ranges::sort(backward);
  std::vector<Interval> steps;
  const Intervals ordered(std::move(updates));
  for (const Interval& update : ordered.parts()) {
    const Nanos start = steps.empty() ? std::min(first, update.from) : steps.back().to;
    if (steps.empty() || std::ranges::lower_bound(backward, start) != std::ranges::lower_bound(backward, update.to))
      steps.push_back({start, start});
    steps.back().to = update.to;
  }
  return steps;
}

}  // namespace

void complete_steps(OperatorLog& log) {
  const bool has_steps = std::ranges::count(log.spans, SpanKind::kStep, &HostSpan::kind) > 0;
  const std::vector<Interval> found = has_steps ? std::vector<Interval>() : steps_by_optimizer(log);
  if (!found.empty() && log.threads.size() < kMostHostThreads) {
    const auto thread = static_cast<std::uint16_t>(log.threads.size());
    log.threads.push_back({log.threads.front().pid, 0, log.texts.add("steps")});
    for (const auto& [from, to] : found)
      log.spans.push_back({.start = from, .length = to - from, .thread = thread, .kind = SpanKind::kStep});
  }
  std::multimap<Nanos, HostSpan*> nameless;
  for (HostSpan& span : log.spans) {
    if (span.kind == SpanKind::kStep && span.name == 0) nameless.emplace(span.start, &span);
  }
  for (int number = 0; const auto& [start, span] : nameless)
    span->name = log.texts.add("step#" + std::to_string(++number));
}

}  // namespace laptime
