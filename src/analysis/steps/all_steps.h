// A recording's steps: a profile's where there is one, and elsewhere those that the program has timed by itself.
#pragma once

#include "analysis/laps/summary.h"
#include "analysis/profile/profile_summary.h"
#include "perfmodel/roof.h"
#include "store/monitored_steps.h"
#include "table/table.h"

namespace laptime::inline analysis::inline steps {

struct NumberedSteps : MonitoredSteps {
  std::int64_t first = 0;  // counts a process's steps of that kind from 0
  bool is_steady = true;   // no warm-up
};

// Warm-up is up to three steps at the start of a run that take more than twice as long as most later ones.
std::vector<NumberedSteps> number_steps(const Recording& recording, const Window& window = {});

// Training, or else decoding, evaluation or prefill. Empty without any.
std::string_view main_step_kind(std::span<const NumberedSteps> steps);

// Of the steady steps of the main kind. Checkpoints are left out.
// Rates are summed over the processes that ran side by side.
struct Throughput {
  std::string_view kind;
  double steps_per_s = 0;  // of each process
  OptionalDouble samples_per_s;
  OptionalDouble tokens_per_s;
  OptionalDouble mfu;
  std::string peak;  // what the MFU is a share of
};
std::optional<Throughput> throughput_of(std::span<const NumberedSteps> steps, const Summary& summary,
                                        const ProfileSummary& profile, const MeasuredRoofs& roofs);
Table throughput_table(const Throughput& throughput);

// Those that no profile has.
std::vector<NumberedSteps> unprofiled_steps(const Recording& recording, std::vector<NumberedSteps> steps,
                                            const ProfileSummary& profile);

Table steps_table(const Recording& recording, const ProfileSummary& profile);

}  // namespace laptime::inline analysis::inline steps
