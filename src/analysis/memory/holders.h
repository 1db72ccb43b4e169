#pragma once

#include <span>
#include <vector>

#include "analysis/laps/death.h"

namespace laptime::inline analysis::inline memory {

// The lines that held the most when a lap's memory was highest, the largest first. A profile knows which line has
// allocated it. Without one, the monitor knows under which line the memory has grown.
std::vector<MemoryHolder> memory_holders(const Recording& recording, std::span<const Lap> laps, const Lap& lap);

}  // namespace laptime::inline analysis::inline memory
