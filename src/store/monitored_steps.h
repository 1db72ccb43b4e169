// The steps that programs have timed without a profile.
#pragma once

#include <functional>

#include "base/numbers.h"
#include "format/reader.h"
#include "format/step_tables.h"
#include "store/window.h"

namespace laptime::inline store {

// Of `count` successive steps of one kind. The amounts are their sums.
struct MonitoredSteps {
  const Stream* stream = nullptr;
  std::string_view kind;
  std::int64_t count = 1;
  bool begins_run = false;
  Nanos start = 0;  // since the recording's start
  Nanos end = 0;
  double wall_s = 0;
  std::array<OptionalDouble, kStepPartKeys.size()> parts_s;
  OptionalDouble samples;
  OptionalDouble tokens;
  OptionalDouble flops;
  std::string_view precision;
  bool on_gpu = false;
};

// Those that ended in the window, by process and start.
std::vector<MonitoredSteps> read_monitored_steps(const Recording& recording, const Window& window = {});

}  // namespace laptime::inline store
