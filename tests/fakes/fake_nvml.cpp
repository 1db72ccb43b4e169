// A driver for tests, compiled against NVIDIA's header. FAKE_NVML holds JSON that describes it:
//
//   {"gpus": [{"name": …, "uuid": …, "slices": [{…}], "errors": {"nvmlDeviceGetPowerUsage": 4}, …}], "errors": {…}}
//
// It is read at each call, so a test in the same process can change the machine as it goes.
#include <nvml.h>

#include <chrono>
#include <climits>
#include <cstdio>
#include <thread>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"

struct nvmlDevice_st {
  std::size_t gpu;
  std::optional<std::size_t> slice;
};

namespace {

using laptime::Json;

constexpr std::size_t kMostSlices = 7;

Json machine() { return Json::parse(laptime::environment("FAKE_NVML").value_or("{}")); }

nvmlDevice_t handle_of(std::size_t gpu, std::optional<std::size_t> slice) {
  static std::map<std::pair<std::size_t, std::optional<std::size_t>>, nvmlDevice_st> handles;
  return &handles.try_emplace({gpu, slice}, nvmlDevice_st{gpu, slice}).first->second;
}

nvmlReturn_t planned_result(const Json& holder, const char* call) {
  std::this_thread::sleep_for(std::chrono::milliseconds(holder.value("delays_ms", Json::object()).value(call, 0)));
  const Json errors = holder.value("errors", Json::object());
  return static_cast<nvmlReturn_t>(errors.value(call, errors.value("*", 0)));
}

// Answers from the description's `key`; a device without it doesn't support the call.
template <typename Answer>
nvmlReturn_t answer(nvmlDevice_t device, const char* call, const char* key, const Answer& give) {
  Json description = machine().at("gpus").at(device->gpu);
  if (device->slice) description = Json(description.at("slices").at(*device->slice));
  if (const nvmlReturn_t planned = planned_result(description, call); planned != NVML_SUCCESS) return planned;
  return description.contains(key) ? give(description[key]) : NVML_ERROR_NOT_SUPPORTED;
}

template <typename Number>
nvmlReturn_t answer_number(nvmlDevice_t device, const char* call, const char* key, Number* out) {
  return answer(device, call, key, [&](const Json& value) {
    *out = value.get<Number>();
    return NVML_SUCCESS;
  });
}

nvmlReturn_t answer_text(nvmlDevice_t device, const char* call, const char* key, char* out, unsigned size) {
  return answer(device, call, key, [&](const Json& value) {
    std::snprintf(out, size, "%s", value.get<std::string>().c_str());
    return NVML_SUCCESS;
  });
}

template <typename Entry, typename Convert>
nvmlReturn_t give_list(const Json& list, Entry* out, unsigned* count, const Convert& convert) {
  if (std::exchange(*count, list.size()) < list.size()) return NVML_ERROR_INSUFFICIENT_SIZE;
  for (const Json& entry : list) *out++ = convert(entry);
  return NVML_SUCCESS;
}

}  // namespace

const char* nvmlErrorString(nvmlReturn_t result) {
  return result == NVML_ERROR_NO_PERMISSION ? "Insufficient Permissions" : "Unknown Error";
}

nvmlReturn_t nvmlInit_v2() {
  return machine().contains("gpus") ? planned_result(machine(), __func__) : NVML_ERROR_DRIVER_NOT_LOADED;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* deviceCount) {
  *deviceCount = machine().at("gpus").size();
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  *device = handle_of(index, std::nullopt);
  return planned_result(machine().at("gpus").at(index), __func__);
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned length) {
  return answer_text(device, __func__, "name", name, length);
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned length) {
  return answer_text(device, __func__, "uuid", uuid, length);
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* utilization) {
  return answer(device, __func__, "utilization", [&](const Json& value) {
    *utilization = {value[0], value[1]};
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  return answer(device, __func__, "memory", [&](const Json& value) {
    memory->used = value[0];
    memory->total = value[1];
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* infoCount,
                                                     nvmlProcessInfo_t* infos) {
  return answer(device, __func__, "processes", [&](const Json& list) {
    return give_list(list, infos, infoCount, [](const Json& entry) {
      return nvmlProcessInfo_t{.pid = entry["pid"], .usedGpuMemory = entry.value("memory", ULLONG_MAX)};
    });
  });
}

nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t* utilization,
                                             unsigned* processSamplesCount, unsigned long long lastSeenTimeStamp) {
  return answer(device, __func__, "process_samples", [&](const Json& list) {
    if (list.empty()) return NVML_ERROR_NOT_FOUND;
    return give_list(list, utilization, processSamplesCount, [&](const Json& entry) {
      return nvmlProcessUtilizationSample_t{
          .pid = entry["pid"], .timeStamp = lastSeenTimeStamp + entry.value("time", 1U), .smUtil = entry["busy"]};
    });
  });
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned* power) {
  return answer_number(device, __func__, "power_mw", power);
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned* limit) {
  return answer_number(device, __func__, "power_limit_mw", limit);
}

// The counter runs at a steady power.
nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long* energy) {
  return answer(device, __func__, "counter_watts", [&](const Json& watts) {
    *energy =
        static_cast<unsigned long long>(watts.get<double>() * laptime::to_seconds(laptime::monotonic_now()) * 1000);
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned* clock) {
  return answer_number(device, __func__, type == NVML_CLOCK_MEM ? "memory_clock" : "clock", clock);
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t /*sensorType*/, unsigned* temp) {
  return answer_number(device, __func__, "temperature", temp);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long* clocksThrottleReasons) {
  return answer_number(device, __func__, "throttle_reasons", clocksThrottleReasons);
}

nvmlReturn_t nvmlDeviceGetPcieThroughput(nvmlDevice_t device, nvmlPcieUtilCounter_t counter, unsigned* value) {
  return answer_number(device, __func__, counter == NVML_PCIE_UTIL_TX_BYTES ? "pcie_tx" : "pcie_rx", value);
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int valuesCount, nvmlFieldValue_t* values) {
  for (nvmlFieldValue_t& field : std::span(values, valuesCount)) {
    const char* key = "unknown field";
    if (field.scopeId == UINT_MAX && field.fieldId == NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX) key = "nvlink_tx";
    if (field.scopeId == UINT_MAX && field.fieldId == NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX) key = "nvlink_rx";
    field.valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
    field.nvmlReturn = answer_number(device, __func__, key, &field.value.ullVal);
  }
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned* currentMode, unsigned* pendingMode) {
  return answer(device, __func__, "slices", [&](const Json& /*slices*/) {
    *currentMode = *pendingMode = NVML_DEVICE_MIG_ENABLE;
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t /*device*/, unsigned* count) {
  *count = kMostSlices;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t* migDevice) {
  *migDevice = handle_of(device->gpu, index);
  return answer(device, __func__, "slices",
                [&](const Json& slices) { return index < slices.size() ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND; });
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned* id) {
  return answer_number(device, __func__, "instance", id);
}

nvmlReturn_t nvmlDeviceGetComputeInstanceId(nvmlDevice_t /*device*/, unsigned* id) {
  *id = 0;
  return NVML_SUCCESS;
}
