// Reads the messages of PyTorch's allocators.
#pragma once

#include <optional>
#include <string_view>

namespace laptime::inline analysis::inline variables {

struct AllocationFailure {
  bool on_gpu = false;
  std::optional<int> gpu;
  std::optional<double> requested_bytes;
};

// Empty if it is no such message. It may stand inside another, as in the errors of a DataParallel replica.
std::optional<AllocationFailure> parse_allocation_failure(std::string_view message);

}  // namespace laptime::inline analysis::inline variables
