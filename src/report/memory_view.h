#pragma once

#include "analysis/diff/memory_diff.h"
#include "analysis/memory/memory_profile.h"
#include "report/document.h"

namespace laptime::inline report {

// For the host and the GPUs: a flame graph of the peak, the lines, a timeline by line, and a model's parts. Unless
// `is_asked_for`, it is empty where the profile has allocated too little to matter.
Document memory_sections(const MemoryProfile& memory, bool is_asked_for);

// It has no rows if no line has changed beyond the noise.
Section memory_diff_section(std::span<const LineDiff> lines);

}  // namespace laptime::inline report
