// What a program tells of itself without a profile: its steps, its own metrics, and the trackers' runs that it logs to.
// docs/format.md says what each column means.
#pragma once

#include <array>

#include "format/definitions.h"

namespace laptime::inline format {
namespace tables {

const Schema& steps();
const Schema& metric_values();
const Schema& tracked_runs();

}  // namespace tables

namespace step_kind {
inline constexpr std::string_view kTrain = "train";
inline constexpr std::string_view kEval = "eval";
inline constexpr std::string_view kPrefill = "prefill";
inline constexpr std::string_view kDecode = "decode";
}  // namespace step_kind

// In front of the name of a metric of the user's, in its column of the samples.
inline constexpr std::string_view kUserMetricPrefix = "metric_";

enum class StepPart : std::uint8_t { kDataLoading, kForward, kBackward, kOptimizer, kCheckpoint };
inline constexpr auto kStepPartKeys =
    std::to_array<std::string_view>({"data_loading", "forward", "backward", "optimizer", "checkpoint"});

}  // namespace laptime::inline format
