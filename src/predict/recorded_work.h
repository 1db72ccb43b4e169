// What a recording's PyTorch operators would launch on a GPU, and what they did launch.
#pragma once

#include "analysis/summary.h"
#include "analysis/window.h"
#include "predict/measurement.h"
#include "predict/workload.h"

namespace laptime::predict {

// Of all profiles that followed each other. Of those that ran side by side, the one whose operators took longest.
// Throws if there are none.
Job recorded_work(const Recording& recording, const Summary& summary, const Window& window);

// The median time of the kernels of each operator and shape. `gpu` stands in for the name that the recording gives.
std::vector<Measurement> recorded_measurements(const Recording& recording, const Catalogue& catalogue, const Gpu* gpu);

}  // namespace laptime::predict
