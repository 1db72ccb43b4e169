#include "sensors/gpu_sensor.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "sensors/amd_gpu.h"
#include "sensors/nvidia_gpu.h"

namespace laptime {
namespace {

constexpr double kPercentMicroseconds = 1e-8;

}  // namespace

std::unique_ptr<GpuSensor> GpuSensor::find(const SystemRoot& root, std::shared_ptr<const ProgramPids> program,
                                           Inventory& inventory) {
  Gpus gpus = find_nvidia_gpus(inventory);
  std::ranges::move(find_amd_gpus(root, inventory), std::back_inserter(gpus));
  if (gpus.empty()) return nullptr;
  for (const auto& gpu : gpus) inventory.add_gpu(gpu->info());
  return std::make_unique<GpuSensor>(std::move(gpus), std::move(program));
}

GpuSensor::GpuSensor(Gpus gpus, std::shared_ptr<const ProgramPids> program) : program_(std::move(program)) {
  for (auto& gpu : gpus) devices_.push_back({.gpu = std::move(gpu)});
}

// A counter misses nothing between two readings, so power is summed up only for a device without one.
Reading GpuSensor::energy_uj(Device& device, Nanos now, const GpuReading& reading) {
  if (!device.has_energy_counter && (reading.energy_uj || reading.power_mw)) {
    device.has_energy_counter = reading.energy_uj.has_value();
  }
  if (device.has_energy_counter.value_or(false)) return device.energy.update(reading.energy_uj);
  const Reading nanojoules = device.power.update(now, reading.power_mw);
  return nanojoules ? Reading(*nanojoules / 1000) : std::nullopt;
}

void GpuSensor::read(Sample& sample) {
  const std::set<pid_t> program = program_->get();
  for (std::size_t index = 0; index < devices_.size(); ++index) {
    Device& device = devices_[index];
    const GpuReading reading = device.gpu->read(program);
    const Nanos now = monotonic_now();
    const auto set = [&](std::string_view name, ColumnType type, double scale, Reading value) {
      if (value && !device.slots.contains(name)) {
        device.slots[name] = sample.add({fmt::format("gpu{}_{}", index, name), type, scale});
      }
      if (const auto slot = device.slots.find(name); slot != device.slots.end()) sample.set(slot->second, value);
    };
    const auto rate = [&](std::string_view name, double scale, Reading total) {
      set(name, ColumnType::kRate, scale, total);
    };
    const auto gauge = [&](std::string_view name, Reading level) { set(name, ColumnType::kInteger, 1, level); };

    rate("busy", kPercentMicroseconds, device.busy.update(now, reading.busy_percent));
    gauge("memory_bytes", reading.memory_bytes);
    rate("power_w", 1e-6, energy_uj(device, now, reading));
    rate("memory_busy", kPercentMicroseconds, device.memory_busy.update(now, reading.memory_busy_percent));
    rate("process_busy", kPercentMicroseconds, device.process_busy.update(now, reading.process_busy_percent));
    gauge("process_memory_bytes", reading.process_memory_bytes);
    gauge("clock_mhz", reading.clock_mhz);
    gauge("memory_clock_mhz", reading.memory_clock_mhz);
    gauge("temperature_c", reading.temperature_c);
    gauge("throttle_reasons", reading.throttle_reasons);
    gauge("pcie_sent_bytes_per_s", reading.pcie_sent_bytes_per_s);
    gauge("pcie_received_bytes_per_s", reading.pcie_received_bytes_per_s);
    rate("nvlink_sent_bytes_per_s", 1024, device.nvlink_sent.update(reading.nvlink_sent_kib));
    rate("nvlink_received_bytes_per_s", 1024, device.nvlink_received.update(reading.nvlink_received_kib));
  }
}

void GpuSensor::prepare_next_read() {
  for (std::size_t tried = 0; tried < devices_.size(); ++tried) {
    if (devices_[slow_turn_++ % devices_.size()].gpu->read_slow_part(monotonic_now())) return;
  }
}

}  // namespace laptime
