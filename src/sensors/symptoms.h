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

 private:
  Sample::Slot kernel_;
  Sample::Slot storage_wait_;
  Sample::Slot address_space_;
  std::map<pid_t, Nanos> kernel_before_;
  Nanos kernel_total_ = 0;
  Nanos waited_ = 0;
  std::optional<Nanos> before_;
};

}  // namespace laptime
