#include "store/monitored_steps.h"

#include <algorithm>

#include "format/rows.h"

namespace laptime::inline store {

std::vector<MonitoredSteps> read_monitored_steps(const Recording& recording, const Window& window) {
  std::vector<MonitoredSteps> all;
  for (const auto& stream : recording.streams()) {
    const auto first = std::ssize(all);
    for_each_row(*stream, tables::steps(), [&](const Row& row) {
      const Nanos end = recording.since_start(*stream, row.time());
      if (end < window.from || end > window.to) return;
      MonitoredSteps& steps = all.emplace_back(
          MonitoredSteps{.stream = stream.get(),
                         .kind = row.text("kind").value_or(""),
                         .count = std::clamp<std::int64_t>(row.integer("count").value_or(1), 1, INT32_MAX),
                         .begins_run = row.flag("begins_run"),
                         .start = end - std::clamp<Nanos>(row.integer("span_ns").value_or(0), 0, Nanos{1} << 56),
                         .end = end,
                         .wall_s = std::max(row.number("wall_ns", 1e-9).value_or(0), 0.0),
                         .samples = row.number("samples"),
                         .tokens = row.number("tokens"),
                         .flops = row.number("flops"),
                         .precision = row.text("precision").value_or(""),
                         .on_gpu = row.flag("on_gpu")});
      for (std::size_t part = 0; part < kStepPartKeys.size(); ++part)
        steps.parts_s[part] = row.number(std::string(kStepPartKeys[part]) + "_ns", 1e-9);
    });
    std::ranges::stable_sort(all.begin() + first, all.end(), {}, &MonitoredSteps::start);
  }
  return all;
}

}  // namespace laptime::inline store
