#include "analysis/memory/floor_growth.h"

#include <algorithm>

#include "store/allocation_log.h"
#include "store/profile_reader.h"

namespace laptime::inline analysis::inline memory {

double floor_growth(const Recording& recording, const Window& window) {
  std::array<double, kMemorySpaces> growth{};
  for (const Stream* stream : profiled_streams(recording, window)) {
    const std::vector<MemoryReading> all = read_memory_readings(recording, *stream, window);
    if (all.empty()) continue;
    // Before the very end, where a program lets go.
    const auto late = std::span(all).subspan(all.size() * 85 / 100, std::max<std::size_t>(all.size() * 8 / 100, 1));
    for (std::size_t space = 0; space < kMemorySpaces; ++space) {
      const auto bytes = [&](const MemoryReading& reading) { return reading.bytes[space].value_or(0); };
      growth[space] += bytes(std::ranges::min(late, {}, bytes)) - bytes(std::ranges::min(all, {}, bytes));
    }
  }
  return std::ranges::max(growth);
}

}  // namespace laptime::inline analysis::inline memory
