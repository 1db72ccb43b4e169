#pragma once

#include <string>

#include "analysis/profile/call_summary.h"
#include "report/document.h"

namespace laptime::inline report {

// The functions with the most self time, and their tree.
Section calls_section(const CallSummary& calls);

enum class CallsOf : std::uint8_t { kFunctions, kLayers, kSamples, kMemory };

Tree tree_of(const CallSummary& calls, CallsOf what);

}  // namespace laptime::inline report
