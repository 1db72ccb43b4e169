#include "analysis/metrics/user_metrics.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "format/rows.h"
#include "format/step_tables.h"
#include "table/table_builder.h"

namespace laptime::inline analysis::inline metrics {

std::vector<MetricValue> read_user_metrics(const Recording& recording) {
  std::vector<MetricValue> values;
  for (const auto& stream : recording.streams()) {
    for_each_row(*stream, tables::metric_values(), [&](const Row& row) {
      // The bits of -0 are those of null.
      values.push_back({row.text("name").value_or(""), recording.since_start(*stream, row.time()),
                        std::bit_cast<double>(row.integer("bits").value_or(0)), stream.get()});
    });
  }
  std::ranges::stable_sort(values, {}, &MetricValue::time);
  return values;
}

Table user_metrics_table(const Recording& recording) {
  using Value = const MetricValue&;
  const std::vector<MetricValue> values = read_user_metrics(recording);
  return TableBuilder(values)
      .add("name", &MetricValue::name)
      .add("time_s", [](Value row) { return to_seconds(row.time); })
      .add("value", [](Value row) { return known_if(std::isfinite(row.value), row.value); })
      .add("rank", [](Value row) { return row.stream->writer().rank; })
      .add("pid", [](Value row) { return row.stream->writer().process.pid; })
      .build();
}

}  // namespace laptime::inline analysis::inline metrics
