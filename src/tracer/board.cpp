#include "tracer/board.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "tracer/options.h"

namespace laptime {

void TraceBoard::begin(std::string_view encoded_options) {
  const std::int64_t limit = trace_limit_bytes();
  if (out_of_room) throw Error(Error::Kind::kSystem, "this recording has no room for more calls; start a new one");
  options.at(encoded_options.copy(options.data(), kLongestTraceOptions)) = '\0';
  limit_bytes = limit;
  call_cost_ps = 0;
  current = ++last_trace;
}

void TraceBoard::end() {
  const TraceNumber trace = current;
  if (trace == 0) return;
  recent_ends[static_cast<std::size_t>(trace) % recent_ends.size()] = read_ticks(ticks_from_counter);
  current = 0;
}

std::optional<Ticks> TraceBoard::end_of(TraceNumber trace) const {
  if (trace == current) return std::nullopt;
  const bool remembered = static_cast<std::size_t>(last_trace - trace) < recent_ends.size();
  return remembered ? recent_ends[static_cast<std::size_t>(trace) % recent_ends.size()].load() : 0;
}

// std::atomic's own waiting does not work between processes.
void TraceBoard::ring() {
  ++bell;
  syscall(SYS_futex, &bell, FUTEX_WAKE, 1, nullptr, nullptr, 0);
}

void TraceBoard::wait_for_ring(std::uint32_t rings_seen, std::optional<Nanos> patience) {
  const timespec timeout = to_timespec(patience.value_or(0));
  syscall(SYS_futex, &bell, FUTEX_WAIT, rings_seen, patience ? &timeout : nullptr, nullptr, 0);
}

}  // namespace laptime
