#pragma once

#include "analysis/window.h"
#include "recording/reader.h"

namespace laptime::advice {

// Whether autograd recorded the operators in the window, and no backward pass had used most of them by `until`.
bool builds_unused_graphs(const Recording& recording, const Window& window, Nanos until);

}  // namespace laptime::advice
