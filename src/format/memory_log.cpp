#include "format/memory_log.h"

#include "base/made_once.h"

namespace laptime::inline format {

const Schema& tables::block_events() {
  return made_once([] {
    return Schema{"block_events",
                  {{"event"},
                   {"block"},
                   {"resident_bytes"},
                   {"bytes"},
                   {"weight_bytes"},
                   {"stack"},
                   {"scope"},
                   {"allocator"},
                   {"space"},
                   {"activity"},
                   {"role"}}};
  });
}

const Schema& tables::memory_readings() {
  return made_once([] { return Schema{"memory_readings", {{"resident_bytes"}, {"gpu_bytes"}}}; });
}

// What an event does not have is null, which takes a bit.
void add_block_event(RowSink& sink, const BlockEvent& event) {
  using enum BlockEvent::Kind;
  const auto only = [](bool has_it, auto value) { return has_it ? static_cast<std::int64_t>(value) : kNull; };
  const bool is_new = event.kind == kAllocated;
  sink.add_row(
      tables::block_events(), event.time,
      {static_cast<int>(event.kind), event.block,
       only(event.kind == kMeasured || (is_new && event.resident != event.bytes), event.resident),
       only(is_new, event.bytes), only(is_new && event.weight != event.bytes, event.weight), only(is_new, event.stack),
       only(event.scope != 0, event.scope), only(is_new, event.allocator),
       only(event.space != MemorySpace::kHost, event.space),
       only(event.activity != ModelActivity::kNone, event.activity), only(event.kind == kLabelled, event.role)});
}

}  // namespace laptime::inline format
