// Recognises branches that ordinary data never takes: failed assertions, and the ways that math functions have for
// huge numbers, infinity and NaN.
#pragma once

#include "ptx/definitions.h"
#include "ptx/program.h"

namespace laptime::ptx {

// The successor that ordinary data takes, or kNone if it may take either.
int ordinary_way(const Module& module, const Routine& routine, const Definitions& definitions, int block);

}  // namespace laptime::ptx
