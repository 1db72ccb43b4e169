#pragma once

#include "predict/forecast.h"
#include "views/footer.h"

namespace laptime {

// Bars for each GPU's time, energy and cost. Empty unless there are GPUs to compare.
std::optional<Twin> prediction_chart(const predict::Prediction& prediction);

}  // namespace laptime
