#pragma once

#include <string>

#include "importers/framework_trace.h"

namespace laptime {

// What a framework's profiler has just written about this process, with its times on the monotonic clock.
// `only_devices` keeps the devices' work and its launches alone. Throws if the file can't be read.
FrameworkTrace read_live_trace(const std::string& file, bool only_devices);

}  // namespace laptime
