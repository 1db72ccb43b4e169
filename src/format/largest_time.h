#pragma once

#include <algorithm>

#include "base/clock.h"

namespace laptime::inline format {

// Times are bounded as they are read, so that their sums and differences stay inside 64 bits.
inline constexpr Nanos kLargestTime = Nanos{1} << 61;

constexpr Nanos clamped(Nanos time) { return std::clamp(time, -kLargestTime, kLargestTime); }

}  // namespace laptime::inline format
