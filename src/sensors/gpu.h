#pragma once

#include <sys/types.h>

#include <memory>
#include <set>
#include <vector>

#include "sensors/inventory.h"

namespace laptime {

struct GpuReading {
  Reading busy_percent;
  Reading memory_busy_percent;
  Reading memory_bytes;
  // Of the recorded program alone.
  Reading process_busy_percent;
  Reading process_memory_bytes;
  Reading power_mw;
  Reading energy_uj;  // a counter
  Reading clock_mhz;
  Reading memory_clock_mhz;
  Reading temperature_c;
  Reading throttle_reasons;
  Reading pcie_sent_bytes_per_s;
  Reading pcie_received_bytes_per_s;
  Reading nvlink_sent_kib;  // counters
  Reading nvlink_received_kib;
};

// A GPU, or a slice of one, that the recorded program may use.
class Gpu {
 public:
  virtual ~Gpu() = default;

  virtual GpuInfo info() const = 0;
  virtual GpuReading read(const std::set<pid_t>& program) = 0;
  // One of the calls that block for long. Its result comes with the next read. False if none was due.
  virtual bool read_slow_part(Nanos /*now*/) { return false; }
};

using Gpus = std::vector<std::unique_ptr<Gpu>>;

}  // namespace laptime
