#pragma once

#include <sys/types.h>

#include <vector>

#include "counters/source.h"

namespace laptime {

// Those that run now, sorted. The profiler's own thread is left out.
std::vector<pid_t> threads_within(Reach reach);

}  // namespace laptime
