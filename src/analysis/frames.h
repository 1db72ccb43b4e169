// Tables in the shape that data-frame libraries take.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "analysis/balance.h"
#include "analysis/call_summary.h"

namespace laptime {

// Unknown is NaN.
using Numbers = std::vector<double>;

// Text that repeats: an index into `values` for each row, or -1 for unknown.
struct Labels {
  std::vector<std::string> values;
  std::vector<std::int32_t> indices;
};

struct FrameColumn {
  std::string name;
  std::variant<Numbers, Labels> data;
};

using Frame = std::vector<FrameColumn>;

std::size_t row_count(const Frame& frame);
Labels each_its_own(std::vector<std::string> texts);

Frame laps_frame(const Summary& summary);
Frame ranks_frame(const Balance& balance);
Frame functions_frame(const CallSummary& calls);
// A row for each instant and host. A rate is the mean since the reading before.
Frame samples_frame(const Recording& recording);

}  // namespace laptime
