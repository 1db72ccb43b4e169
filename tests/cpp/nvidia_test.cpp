#include <nvml.h>

#include <thread>

#include "base/identity.h"
#include "base/json.h"
#include "sensors/gpu_sensor.h"
#include "sensors/nvidia_gpu.h"
#include "support.h"

namespace laptime {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Json a100(const std::string& uuid) {
  Json gpu = Json::parse(R"({"name": "A100", "utilization": [80, 30], "memory": [1000, 40000], "power_mw": 250000,
    "power_limit_mw": 400000, "clock": 1410, "memory_clock": 1215, "temperature": 61, "throttle_reasons": 4,
    "pcie_tx": 10, "pcie_rx": 20, "nvlink_tx": 5, "nvlink_rx": 6, "processes": [], "process_samples": []})");
  gpu["uuid"] = uuid;
  return gpu;
}

class Nvidia : public testing::Test {
 protected:
  void apply() const { fake.set(machine.dump().c_str()); }

  Gpus find() {
    apply();
    return find_nvidia_gpus(inventory);
  }

  std::vector<std::string> visible(const char* list) {
    visible_devices.set(list);
    std::vector<std::string> ids;
    for (const auto& gpu : find()) ids.push_back(gpu->info().id);
    return ids;
  }

  void slice_first_gpu() {
    gpu().erase("utilization");
    gpu()["slices"] = Json::parse(R"([{"name": "A100 MIG 1g.5gb", "uuid": "MIG-x", "memory": [1, 5000], "instance": 7},
                                      {"name": "A100 MIG 2g.10gb", "uuid": "MIG-y", "memory": [2, 9000], "instance": 8}])");
  }

  Json& gpu() { return machine["gpus"][0]; }

  Json machine{{"gpus", {a100("GPU-aa1"), a100("GPU-aa2"), a100("GPU-b")}}};
  Inventory inventory;
  Variable fake{"FAKE_NVML", nullptr};
  Variable visible_devices{"CUDA_VISIBLE_DEVICES", nullptr};
  Variable order{"CUDA_DEVICE_ORDER", nullptr};
};

TEST_F(Nvidia, EveryFigureReachesItsColumn) {
  GpuSensor sensor(find(), std::make_shared<ProgramPids>());
  Sample sample;
  const Nanos first = monotonic_now();
  sensor.read(sample);
  for (int call = 0; call < 6; ++call) sensor.prepare_next_read();
  gpu()["nvlink_tx"] = 105;
  apply();
  sensor.read(sample);
  const double most_seconds = to_seconds(monotonic_now() - first);

  EXPECT_EQ(value_of(sample, "gpu0_memory_bytes"), 1000);
  EXPECT_EQ(value_of(sample, "gpu0_clock_mhz"), 1410);
  EXPECT_EQ(value_of(sample, "gpu0_memory_clock_mhz"), 1215);
  EXPECT_EQ(value_of(sample, "gpu0_temperature_c"), 61);
  EXPECT_EQ(value_of(sample, "gpu0_throttle_reasons"), nvmlClocksEventReasonSwPowerCap);
  EXPECT_EQ(value_of(sample, "gpu2_pcie_sent_bytes_per_s"), 10 * 1024);
  EXPECT_EQ(value_of(sample, "gpu2_pcie_received_bytes_per_s"), 20 * 1024);
  EXPECT_EQ(value_of(sample, "gpu0_nvlink_sent_bytes_per_s"), 100 * 1024);
  EXPECT_EQ(value_of(sample, "gpu0_nvlink_received_bytes_per_s"), 0);
  // Levels become totals over the time between the two readings.
  const double seconds = value_of(sample, "gpu0_busy").value_or(0) / 0.8;
  EXPECT_THAT(seconds, testing::AllOf(testing::Gt(0), testing::Le(most_seconds)));
  EXPECT_THAT(value_of(sample, "gpu0_memory_busy"), near(0.3 * seconds));
  EXPECT_THAT(value_of(sample, "gpu0_power_w"), near(250 * seconds, 1e-5));
}

TEST_F(Nvidia, VisibleDevicesAreReadAsCudaReadsThem) {
  EXPECT_THAT(visible(nullptr), ElementsAre("GPU-aa1", "GPU-aa2", "GPU-b"));
  EXPECT_THAT(visible("2, 0"), ElementsAre("GPU-b", "GPU-aa1"));
  EXPECT_THAT(visible("GPU-aa2,GPU-b"), ElementsAre("GPU-aa2", "GPU-b"));
  EXPECT_THAT(visible("1,-1,0"), ElementsAre("GPU-aa2"));
  for (const char* none : {"", "7", "GPU-aa", "NoDevFiles"}) EXPECT_THAT(visible(none), IsEmpty()) << none;
}

TEST_F(Nvidia, AnotherJobsGpuIsNeitherShownNorNumbered) {
  gpu()["errors"] = {{"*", NVML_ERROR_NO_PERMISSION}};
  EXPECT_THAT(visible("0"), ElementsAre("GPU-aa2"));
  EXPECT_THAT(details(inventory, Note::State::kFault), IsEmpty());
}

TEST_F(Nvidia, IndicesAmongUnlikeGpusBringAWarning) {
  gpu()["name"] = "T4";
  visible("1");
  EXPECT_THAT(details(inventory, Note::State::kFault), ElementsAre(HasSubstr("number them otherwise")));
}

TEST_F(Nvidia, MigSlicesHaveTheirOwnMemoryAndShareOnePower) {
  slice_first_gpu();
  EXPECT_THAT(visible("MIG-y"), ElementsAre("MIG-y"));
  EXPECT_THAT(visible("MIG-GPU-aa1/7/0"), ElementsAre("MIG-x"));
  EXPECT_THAT(visible("0"), ElementsAre("MIG-x", "MIG-y"));
  const Gpus gpus = find();
  EXPECT_EQ(gpus.at(1)->info().memory_bytes, 9000);
  EXPECT_EQ(gpus[1]->read({}).memory_bytes, 2);
  EXPECT_EQ(gpus[1]->read({}).busy_percent, std::nullopt);
  EXPECT_EQ(gpus[0]->read({}).power_mw, 250'000);
  EXPECT_EQ(gpus[1]->read({}).power_mw, std::nullopt);
}

TEST_F(Nvidia, TheProgramsShareIsThatOfItsOwnProcesses) {
  for (int pid = 1; pid <= 40; ++pid) gpu()["processes"].push_back({{"pid", pid}, {"memory", pid * 100}});
  gpu()["process_samples"] = Json::parse(R"([{"pid": 39, "busy": 90, "time": 1}, {"pid": 39, "busy": 20, "time": 2},
                                             {"pid": 40, "busy": 30}, {"pid": 1, "busy": 45}])");
  const GpuReading reading = find().at(0)->read({39, 40, 1000});
  EXPECT_EQ(reading.process_memory_bytes, 7900);
  EXPECT_EQ(reading.process_busy_percent, 50);
  // Strangers' pids mean "not ours" only where pids are the host's.
  EXPECT_EQ(find().at(0)->read({1000}).process_memory_bytes, sees_host_pids() ? Reading(0) : std::nullopt);
}

TEST_F(Nvidia, AllOnesMeansUnknownMemory) {
  gpu()["processes"].push_back({{"pid", 5}});
  EXPECT_EQ(find().at(0)->read({5}).process_memory_bytes, std::nullopt);
}

TEST_F(Nvidia, ADeniedCallCostsOnlyItsOwnFigureAndIsToldOnce) {
  gpu()["errors"] = {{"nvmlDeviceGetUtilizationRates", NVML_ERROR_NO_PERMISSION}};
  const Gpus gpus = find();
  gpus.at(0)->read({});
  const GpuReading reading = gpus[0]->read({});
  EXPECT_EQ(reading.busy_percent, std::nullopt);
  EXPECT_EQ(reading.temperature_c, 61);
  EXPECT_THAT(details(inventory, Note::State::kFault),
              ElementsAre(HasSubstr("nvmlDeviceGetUtilizationRates failed (Insufficient Permissions)")));
}

TEST_F(Nvidia, ALostGpuTurnsUnknownAndTheOthersGoOn) {
  GpuSensor sensor(find(), std::make_shared<ProgramPids>());
  Sample sample;
  sensor.read(sample);
  gpu()["errors"] = {{"*", NVML_ERROR_GPU_IS_LOST}};
  apply();
  sensor.read(sample);
  EXPECT_EQ(value_of(sample, "gpu0_memory_bytes"), std::nullopt);
  EXPECT_EQ(value_of(sample, "gpu1_memory_bytes"), 1000);
  EXPECT_THAT(details(inventory, Note::State::kFault), ElementsAre(HasSubstr("fallen off the bus")));
}

TEST_F(Nvidia, AnAbsentDriverIsNoFault) {
  machine["errors"] = {{"nvmlInit_v2", NVML_ERROR_DRIVER_NOT_LOADED}};
  EXPECT_THAT(find(), IsEmpty());
  EXPECT_THAT(details(inventory, Note::State::kMissing), ElementsAre(HasSubstr("driver is not loaded")));
}

}  // namespace
}  // namespace laptime
