#pragma once

#include "analysis/model_summary.h"
#include "base/json.h"

namespace laptime {

// Fills the report's `layers`, `operators`, `kernels`, `devices` and `steps`.
void add_model(Json& report, const ModelSummary& model);

}  // namespace laptime
