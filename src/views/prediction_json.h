#pragma once

#include <string>

#include "predict/forecast.h"

namespace laptime {

// The first GPU's keys stand at the top, and all GPUs' under "gpus".
std::string prediction_json(const predict::Prediction& prediction);

}  // namespace laptime
