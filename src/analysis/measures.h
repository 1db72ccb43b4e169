#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/numbers.h"
#include "counters/counts.h"

namespace laptime {

enum class Measure : std::uint8_t {
  kWall,
  kCpu,
  kPeakMemory,
  kRead,
  kWrite,
  kEnergy,
  kStorageRead,
  kStorageWrite,
  kRunQueueWait,
  kThrottled,
  kGpuBusy,
  kGpuPeakMemory,
};

struct MeasureInfo {
  Measure measure;
  std::string_view key;

  bool is_bytes() const { return key.ends_with("_bytes"); }
  bool is_peak() const { return key.find("peak") != std::string_view::npos; }
};

inline constexpr auto kMeasures = std::to_array<MeasureInfo>({
    {Measure::kWall, "wall_s"},
    {Measure::kCpu, "cpu_s"},
    {Measure::kPeakMemory, "peak_memory_bytes"},
    {Measure::kRead, "read_bytes"},
    {Measure::kWrite, "write_bytes"},
    {Measure::kEnergy, "energy_j"},
    {Measure::kStorageRead, "storage_read_bytes"},
    {Measure::kStorageWrite, "storage_write_bytes"},
    {Measure::kRunQueueWait, "run_queue_wait_s"},
    {Measure::kThrottled, "throttled_s"},
    {Measure::kGpuBusy, "gpu_busy_s"},
    {Measure::kGpuPeakMemory, "gpu_peak_memory_bytes"},
});

// What a lap used. Each figure is unknown, exact or an estimate.
class Measures {
 public:
  Figure operator[](Measure measure) const { return known_[at(measure)] ? Figure(values_[at(measure)]) : std::nullopt; }
  bool is_estimate(Measure measure) const { return known_[at(measure)] && estimated_[at(measure)]; }

  void set(Measure measure, Figure value, bool is_estimate = false) {
    values_[at(measure)] = value.value_or(0);
    known_[at(measure)] = value.has_value();
    estimated_[at(measure)] = is_estimate;
  }
  void estimate(Measure measure, Figure value) { set(measure, value, true); }

  const Counts& counts() const { return counts_; }
  Counts& counts() { return counts_; }

  // For two runs of the same lap: totals add up, and are unknown if either is.
  void add(const Measures& other) {
    for (const MeasureInfo& info : kMeasures) {
      const Figure a = (*this)[info.measure];
      const Figure b = other[info.measure];
      const Figure sum = a && b ? Figure(*a + *b) : std::nullopt;
      set(info.measure, info.is_peak() ? std::max(a, b) : sum,
          is_estimate(info.measure) || other.is_estimate(info.measure));
    }
    laptime::add(counts_, other.counts_);
  }

 private:
  static std::size_t at(Measure measure) { return static_cast<std::size_t>(measure); }

  std::array<double, kMeasures.size()> values_{};
  std::bitset<kMeasures.size()> known_;
  std::bitset<kMeasures.size()> estimated_;
  Counts counts_;
};

}  // namespace laptime
