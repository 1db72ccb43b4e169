#pragma once

#include <string>

#include "analysis/summary.h"

namespace laptime {

// The layout is in docs/reference.md.
std::string report_json(const Summary& summary);

}  // namespace laptime
