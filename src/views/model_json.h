#pragma once

#include "analysis/frames.h"
#include "analysis/model_summary.h"
#include "base/json.h"

namespace laptime {

// Fills the report's `layers`, `operators`, `kernels`, `devices` and `steps`.
void add_model(Json& report, const ModelSummary& model);
// Those of the lists that have rows, without their nested parts.
std::map<std::string, Frame> model_frames(const ModelSummary& model);

}  // namespace laptime
