#pragma once

#include <map>
#include <mutex>
#include <string_view>

#include "base/system_root.h"
#include "sensors/background_sensor.h"
#include "sensors/gpu.h"

namespace laptime {

// The recorded program's pids, handed from the sampling thread to the devices' thread.
class ProgramPids {
 public:
  void set(std::set<pid_t> pids) {
    const std::scoped_lock lock(mutex_);
    pids_ = std::move(pids);
  }
  std::set<pid_t> get() const {
    const std::scoped_lock lock(mutex_);
    return pids_;
  }

 private:
  mutable std::mutex mutex_;
  std::set<pid_t> pids_;
};

// Every vendor's GPUs, under one set of column names. A column appears with its first reading.
class GpuSensor : public SlowSource {
 public:
  // Null if there is no GPU.
  static std::unique_ptr<GpuSensor> find(const SystemRoot& root, std::shared_ptr<const ProgramPids> program,
                                         Inventory& inventory);
  GpuSensor(Gpus gpus, std::shared_ptr<const ProgramPids> program);

  void read(Sample& sample) override;
  void prepare_next_read() override;

 private:
  struct Device {
    std::unique_ptr<Gpu> gpu;
    std::map<std::string_view, Sample::Slot> slots;
    TimeIntegral busy;
    TimeIntegral memory_busy;
    TimeIntegral process_busy;
    TimeIntegral power;
    RunningTotal energy;
    RunningTotal nvlink_sent;
    RunningTotal nvlink_received;
    std::optional<bool> has_energy_counter;
  };

  static Reading energy_uj(Device& device, Nanos now, const GpuReading& reading);

  std::vector<Device> devices_;
  std::shared_ptr<const ProgramPids> program_;
  std::size_t slow_turn_ = 0;
};

}  // namespace laptime
