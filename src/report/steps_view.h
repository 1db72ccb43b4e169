#pragma once

#include "analysis/steps/all_steps.h"
#include "report/document.h"

namespace laptime::inline report {

// The mean step of each kind, of those that were timed without a profile.
Section timed_steps_section(std::span<const NumberedSteps> steps, const std::optional<Throughput>& throughput);

// Such as "12.5 training steps, 400 samples and 51,200 tokens a second".
std::string describe_throughput(const Throughput& throughput);

}  // namespace laptime::inline report
