#include "sensors/nvidia_gpu.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/identity.h"
#include "base/text.h"
#include "sensors/nvidia_selection.h"

namespace laptime {
namespace {

constexpr unsigned long long kUnknownMemory = ULLONG_MAX;  // NVML_VALUE_NOT_AVAILABLE

struct Memory {
  Reading total;
  Reading used;
};

class NvidiaGpu : public Gpu {
 public:
  // Slices share their board's power and links, so only one of them reports these.
  NvidiaGpu(std::shared_ptr<Nvml> nvml, NvidiaDevice device, bool speaks_for_board)
      : nvml_(std::move(nvml)), device_(std::move(device)), speaks_for_board_(speaks_for_board) {
    info_ = {.vendor = "NVIDIA",
             .name = device_.name,
             .id = device_.uuid,
             .memory_bytes = read_memory().total,
             .power_limit_mw = ask<unsigned>(nvml_->power_limit)};
  }

  GpuInfo info() const override { return info_; }

  GpuReading read(const std::set<pid_t>& program) override {
    GpuReading reading;
    reading.memory_bytes = read_memory().used;
    if (nvmlUtilization_t use{}; nvml_->ok(nvml_->utilization, device_.handle, &use)) {
      reading.busy_percent = use.gpu;
      reading.memory_busy_percent = use.memory;
    }
    reading.clock_mhz = ask<unsigned>(nvml_->clock, NVML_CLOCK_SM);
    reading.memory_clock_mhz = ask<unsigned>(nvml_->clock, NVML_CLOCK_MEM);
    reading.temperature_c = ask<unsigned>(nvml_->temperature, NVML_TEMPERATURE_GPU);
    reading.throttle_reasons = ask<unsigned long long>(nvml_->throttle_reasons);
    read_processes(program, reading);
    if (speaks_for_board_) {
      reading.energy_uj = times(ask<unsigned long long>(nvml_->energy), 1000);
      if (!reading.energy_uj) reading.power_mw = ask<unsigned>(nvml_->power);
      reading.pcie_sent_bytes_per_s = pcie_[NVML_PCIE_UTIL_TX_BYTES];
      reading.pcie_received_bytes_per_s = pcie_[NVML_PCIE_UTIL_RX_BYTES];
      read_nvlink(reading);
    }
    return reading;
  }

  // The driver watches the bus for 20 ms in each call.
  bool read_slow_part(Nanos now) override {
    if (!speaks_for_board_ || now < next_pcie_) return false;
    pcie_[pcie_direction_] = times(ask<unsigned>(nvml_->pcie_throughput, pcie_direction_), 1024);
    const bool done_both = pcie_direction_ == NVML_PCIE_UTIL_RX_BYTES;
    pcie_direction_ = done_both ? NVML_PCIE_UTIL_TX_BYTES : NVML_PCIE_UTIL_RX_BYTES;
    if (done_both) next_pcie_ = now + kSecond;
    return true;
  }

 private:
  // For the calls about the board that put one number in their last argument.
  template <typename Number, typename Call, typename... Arguments>
  Reading ask(const Call& call, Arguments... arguments) {
    Number value = 0;
    return nvml_->ok(call, device_.board, arguments..., &value) ? Reading(value) : std::nullopt;
  }

  Memory read_memory() {
    if (nvml_->memory.function == nullptr) {
      nvmlMemory_t memory{};
      return nvml_->ok(nvml_->memory_before_510, device_.handle, &memory) ? Memory{memory.total, memory.used}
                                                                          : Memory{};
    }
    nvmlMemory_v2_t memory{.version = nvmlMemory_v2};
    return nvml_->ok(nvml_->memory, device_.handle, &memory) ? Memory{memory.total, memory.used} : Memory{};
  }

  void read_nvlink(GpuReading& reading) {
    constexpr unsigned kAllLinks = UINT_MAX;
    std::array<nvmlFieldValue_t, 2> fields{{{.fieldId = NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX, .scopeId = kAllLinks},
                                            {.fieldId = NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX, .scopeId = kAllLinks}}};
    if (!nvml_->ok(nvml_->field_values, device_.board, static_cast<int>(fields.size()), fields.data())) return;
    const auto counter = [](const nvmlFieldValue_t& field) {
      return field.nvmlReturn == NVML_SUCCESS ? Reading(field.value.ullVal) : std::nullopt;
    };
    reading.nvlink_sent_kib = counter(fields[0]);
    reading.nvlink_received_kib = counter(fields[1]);
  }

  // `fill(entries, &count)` says how many there are when the room is too small, and the number may grow meanwhile.
  template <typename Entry, typename Fill>
  std::optional<std::vector<Entry>> list(const char* call, const Fill& fill) {
    std::vector<Entry> entries(16);
    nvmlReturn_t result = NVML_ERROR_INSUFFICIENT_SIZE;
    for (int attempt = 0; attempt < 4 && result == NVML_ERROR_INSUFFICIENT_SIZE; ++attempt) {
      auto count = static_cast<unsigned>(entries.size());
      result = fill(entries.data(), &count);
      entries.resize(result == NVML_ERROR_INSUFFICIENT_SIZE ? count + 16 : count);
    }
    if (result == NVML_ERROR_NOT_FOUND) return std::vector<Entry>{};
    return nvml_->accept(call, result) ? std::optional(entries) : std::nullopt;
  }

  void read_processes(const std::set<pid_t>& program, GpuReading& reading) {
    const auto running = list<nvmlProcessInfo_t>(nvml_->processes.name, [&](auto* entries, unsigned* count) {
      return nvml_->processes(device_.handle, count, entries);
    });
    if (!running) return;
    std::set<unsigned> ours;
    reading.process_memory_bytes = 0;
    for (const nvmlProcessInfo_t& process : *running) {
      if (!program.contains(static_cast<pid_t>(process.pid))) continue;
      ours.insert(process.pid);
      if (process.usedGpuMemory == kUnknownMemory) {
        reading.process_memory_bytes.reset();
      } else if (reading.process_memory_bytes) {
        *reading.process_memory_bytes += static_cast<std::int64_t>(process.usedGpuMemory);
      }
    }
    if (ours.empty() && !running->empty() && !sees_host_pids_) {
      reading.process_memory_bytes.reset();
      nvml_->inventory().missing(kNvidiaTopic,
                                 "the driver may give the host's pids inside this container, so the program's own "
                                 "share of the GPU is unknown",
                                 "start the container with --pid=host");
      return;
    }
    reading.process_busy_percent = read_process_busy(ours);
  }

  // The driver samples more slowly than we ask, so this takes each process's latest sample of the last second.
  Reading read_process_busy(const std::set<unsigned>& ours) {
    const auto since = static_cast<unsigned long long>((wall_now() - kSecond) / kMicrosecond);
    auto samples =
        list<nvmlProcessUtilizationSample_t>(nvml_->process_utilization.name, [&](auto* entries, unsigned* count) {
          return nvml_->process_utilization(device_.handle, entries, count, since);
        });
    if (!samples) return std::nullopt;
    std::ranges::sort(*samples, std::ranges::greater{}, &nvmlProcessUtilizationSample_t::timeStamp);
    std::set<unsigned> waiting = ours;
    std::int64_t percent = 0;
    for (const auto& sample : *samples) percent += waiting.erase(sample.pid) > 0 ? sample.smUtil : 0;
    return std::min<std::int64_t>(percent, 100);
  }

  std::shared_ptr<Nvml> nvml_;
  NvidiaDevice device_;
  bool speaks_for_board_;
  bool sees_host_pids_ = sees_host_pids();
  GpuInfo info_;
  std::array<Reading, NVML_PCIE_UTIL_COUNT> pcie_;
  nvmlPcieUtilCounter_t pcie_direction_ = NVML_PCIE_UTIL_TX_BYTES;
  Nanos next_pcie_ = 0;
};

}  // namespace

Gpus find_nvidia_gpus(Inventory& inventory) {
  const std::shared_ptr<Nvml> nvml = Nvml::load(inventory);
  if (!nvml) return {};
  Gpus gpus;
  std::set<nvmlDevice_t> boards;
  for (const NvidiaDevice& device : visible_nvidia_devices(*nvml)) {
    inventory.available(kNvidiaTopic, fmt::format("gpu{}: {}", gpus.size(), device.name));
    gpus.push_back(std::make_unique<NvidiaGpu>(nvml, device, boards.insert(device.board).second));
  }
  if (const auto visible = environment("CUDA_VISIBLE_DEVICES"); gpus.empty() && visible) {
    inventory.missing(kNvidiaTopic, fmt::format("CUDA_VISIBLE_DEVICES='{}' names no GPU", *visible),
                      "unset it, or give indices or UUIDs from nvidia-smi -L");
  } else if (gpus.empty()) {
    inventory.missing(kNvidiaTopic, "the driver shows no GPU that this job may use", "request one, as with --gpus=1");
  }
  return gpus;
}

}  // namespace laptime
