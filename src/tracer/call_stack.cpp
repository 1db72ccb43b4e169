#include "tracer/call_stack.h"

#include <algorithm>
#include <ranges>

namespace laptime {

void CallStack::adopt(const void* key, TracedFunction function, std::optional<Ticks> since) {
  const bool shown = since && would_show(function);
  push(key, function, shown);
  if (shown) track_.add_event_at(-function.number, *since);
}

void CallStack::leave(const void* key) {
  const auto innermost_first = calls_ | std::views::reverse;
  if (std::ranges::find(innermost_first, key, &Call::key) == innermost_first.end()) return;
  while (!leave_innermost(key)) pop();
}

}  // namespace laptime
