#pragma once

#include <map>
#include <span>

#include "sensors/process.h"
#include "sensors/sensor.h"

namespace laptime {

// What tells apart programs that look alike by their CPU time and memory. It reads no file of its own.
class Symptoms {
 public:
  explicit Symptoms(Sample& sample);

  void set(Nanos now, std::span<const Process* const> processes, Sample& sample);
  Nanos kernel_cpu() const { return total_.kernel; }

 private:
  struct Totals {
    Nanos kernel = 0;
    std::int64_t turns = 0;
  };

  Sample::Slot kernel_;
  Sample::Slot turns_;
  Sample::Slot storage_wait_;
  Sample::Slot address_space_;
  std::map<pid_t, Totals> by_process_;
  Totals total_;
  Nanos waited_ = 0;
  std::optional<Nanos> before_;
};

}  // namespace laptime
