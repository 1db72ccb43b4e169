#pragma once

#include <string>
#include <vector>

#include "analysis/model_summary.h"
#include "views/report_text.h"

namespace laptime {

// Of devices, steps and operators, as far as there are any.
std::vector<ReportText> model_tables(const ModelSummary& model);

struct LayerView {
  ReportText text;
  std::string json;  // as calls_json's
};

// From phase to layer to operator to kernel. It shows the devices' time if there are any, and else the host's.
LayerView layer_view(const ModelSummary& model);

}  // namespace laptime
