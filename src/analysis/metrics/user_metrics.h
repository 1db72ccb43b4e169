// The values that `laptime.metric` was given.
#pragma once

#include "format/reader.h"
#include "table/table.h"

namespace laptime::inline analysis::inline metrics {

struct MetricValue {
  std::string_view name;
  Nanos time = 0;  // since the recording's start
  double value = 0;
  const Stream* stream = nullptr;
};

// In the order of time.
std::vector<MetricValue> read_user_metrics(const Recording& recording);
Table user_metrics_table(const Recording& recording);

}  // namespace laptime::inline analysis::inline metrics
