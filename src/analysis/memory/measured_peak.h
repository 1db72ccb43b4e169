#pragma once

#include <span>

#include "store/laps.h"
#include "store/window.h"

namespace laptime::inline analysis::inline memory {

struct MeasuredLaps {
  std::span<const Lap> laps;
  OptionalDouble total_peak_bytes;  // of the whole recording
};

// The most memory that the program had while it was profiled within the window, as its laps and the monitor tell.
// By the profile's own polls it was between `least` and `most`.
double measured_peak(const Recording& recording, const MeasuredLaps& laps, const Window& window, double least,
                     double most);

}  // namespace laptime::inline analysis::inline memory
