#include "analysis/advice/graphs.h"

#include <algorithm>
#include <vector>

#include "store/profile_reader.h"

namespace laptime::inline analysis::inline advice {

// Autograd numbers the nodes of its graphs. An operator bears the next number, and so does its backward operator.
bool builds_unused_graphs(const Recording& recording, const Window& window, Nanos until) {
  constexpr std::size_t kFewestNodes = 20;
  const auto distinct = [](std::vector<std::int64_t>& links) {
    std::ranges::sort(links);
    return links.size() - std::ranges::unique(links).size();
  };
  for (const Stream* stream : profiled_streams(recording, window)) {
    const auto [from, to] = on_clock_of(recording, *stream, {window.from, until});
    const Nanos last_made = on_clock_of(recording, *stream, window).to;
    std::vector<std::int64_t> made;
    std::vector<std::int64_t> used;
    ProcessTrace log;
    const auto add = [&](const HostSpan& span) {
      const bool is_backward = span.pass == Pass::kBackward;
      if (span.kind != SpanKind::kOperator || span.link == kNull || (!is_backward && span.start > last_made)) return;
      std::vector<std::int64_t>& links = is_backward ? used : made;
      if (links.empty() || links.back() != span.link) links.push_back(span.link);
    };
    ProcessTraceReader(*stream, from, to, log).for_each_span(add);
    FoldedSpans(*stream, {from, to}, log).for_each(add);
    if (const std::size_t nodes = distinct(made); nodes >= kFewestNodes && 4 * distinct(used) < nodes) return true;
  }
  return false;
}

}  // namespace laptime::inline analysis::inline advice
