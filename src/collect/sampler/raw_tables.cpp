#include "collect/sampler/raw_tables.h"

#include "base/made_once.h"

namespace laptime::inline collect::inline sampler::raw_tables {

const Schema& landmarks() {
  return made_once([] {
    return Schema{"raw_landmarks",
                  {{"thread"}, {"jit_maps", ColumnType::kText}, {"interpreter"}, {"laptime"}, {"memmove"}, {"memset"}}};
  });
}

const Schema& mappings() {
  return made_once([] { return Schema{"raw_mappings", {{"lines", ColumnType::kText}}}; });
}

const Schema& generated_code() {
  return made_once([] { return Schema{"raw_generated_code", {{"lines", ColumnType::kText}}}; });
}

const Schema& samples() {
  return made_once([] {
    return Schema{"raw_samples",
                  {{"weight_ns"},
                   {"thread"},
                   {"state"},
                   {"stack"},
                   {"scope"},
                   {"instruction"},
                   {"segments", ColumnType::kText},
                   {"copy", ColumnType::kText}}};
  });
}

}  // namespace laptime::inline collect::inline sampler::raw_tables
