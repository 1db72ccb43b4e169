#include "format/step_tables.h"

#include "base/made_once.h"

namespace laptime::inline format::tables {

const Schema& steps() {
  return made_once([] {
    return Schema{"steps",
                  {{"kind", ColumnType::kText},
                   {"count"},
                   {"begins_run"},
                   {"span_ns"},
                   {"wall_ns"},
                   {"data_loading_ns"},
                   {"forward_ns"},
                   {"backward_ns"},
                   {"optimizer_ns"},
                   {"checkpoint_ns"},
                   {"samples"},
                   {"tokens"},
                   {"flops"},
                   {"precision", ColumnType::kText},
                   {"on_gpu"}}};
  });
}

const Schema& metric_values() {
  return made_once([] { return Schema{"metric_values", {{"name", ColumnType::kText}, {"bits"}}}; });
}

const Schema& tracked_runs() {
  return made_once([] { return Schema{"tracked_runs", {{"tracker", ColumnType::kText}}}; });
}

}  // namespace laptime::inline format::tables
