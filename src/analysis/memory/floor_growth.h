#pragma once

#include "format/reader.h"
#include "store/window.h"

namespace laptime::inline analysis::inline memory {

// By how much the profiled processes' lowest memory late in the window, on the host or the GPUs, lies above their
// lowest in all of it. A step's rise and fall is no growth. It reads only the window's polls, whereas a line's bytes
// need all allocations since the profile began.
double floor_growth(const Recording& recording, const Window& window);

}  // namespace laptime::inline analysis::inline memory
