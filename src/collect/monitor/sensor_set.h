#pragma once

#include <memory>
#include <vector>

#include "collect/sensors/background_sensor.h"
#include "collect/sensors/gpu_sensor.h"
#include "collect/sensors/limits.h"
#include "collect/sensors/tree_sensor.h"
#include "collect/sensors/unreclaimable_sensor.h"

namespace laptime::inline collect::inline monitor {

// All of a host's sensors, each read at its own pace into one row.
class SensorSet {
 public:
  SensorSet(const SystemRoot& root, TreeSensor::Options program, Nanos interval, GpuUsers* gpu_users = nullptr);

  // Reads those that are due, or all. Devices and other slow sources get `patience` to answer.
  const Sample& read(Nanos now, bool all, Nanos patience);
  // Drivers may take seconds to start.
  bool wait_for_devices(Nanos patience) { return gpus_.wait_until_open(patience); }

  void add(std::unique_ptr<Sensor> sensor) { sensors_.push_back({std::move(sensor)}); }

  const Limits& limits() const { return limits_; }
  const TreeSensor& tree() const { return tree_; }
  TreeSensor& tree() { return tree_; }
  Inventory& inventory() { return *inventory_; }

 private:
  struct Scheduled {
    std::unique_ptr<Sensor> sensor;
    Nanos due = 0;
  };

  void read_tensors();

  // Shared with the devices' thread.
  std::shared_ptr<Inventory> inventory_ = std::make_shared<Inventory>();
  std::shared_ptr<SharedGpuProgram> gpu_program_ = std::make_shared<SharedGpuProgram>();
  Sample sample_;
  Limits limits_;
  TreeSensor tree_;
  UnreclaimableSensor unreclaimable_;
  std::vector<Scheduled> sensors_;
  BackgroundSensor gpus_;
  Nanos gpus_due_ = 0;
  GpuUsers* gpu_users_;
  std::optional<Sample::Slot> tensor_bytes_;
};

}  // namespace laptime::inline collect::inline monitor
