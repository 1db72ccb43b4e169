#include "collect/monitor/doctor.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "collect/counters/counter_set.h"
#include "collect/monitor/sensor_set.h"
#include "collect/sampler/own_memory.h"
#include "collect/sampler/sampling_timer.h"
#include "collect/sensors/resident_error.h"
#include "collect/sensors/thread_state.h"
#include "collect/stacks/denial.h"
#include "collect/stacks/python_process.h"
#include "collect/unwind/dwarf_unwinder.h"
#include "format/folder.h"
#include "format/stack_tables.h"

namespace laptime::inline collect::inline monitor {
namespace {

void check_limits(const Limits& limits, Inventory& inventory) {
  inventory.available(
      "limits",
      fmt::format("{:g} CPUs ({}), {} of memory ({})", static_cast<double>(limits.millicpus.value.value_or(0)) / 1000,
                  limits.millicpus.source, format_bytes(limits.memory_bytes.value), limits.memory_bytes.source));
}

void check_peaks(Inventory& inventory) {
  const std::int64_t error = resident_error_bytes();
  inventory.available("peak memory", "from the kernel's high-water mark" +
                                         (error > 0 ? ", which may be off by " + format_bytes(error) : ""));
}

void check_sleeps(Inventory& inventory) {
  const std::string topic(kSleepsTopic);
  can_see_sleeps(SystemRoot()) ? inventory.available(topic, "told from those that sleep otherwise")
                               : inventory.missing(topic, std::string(kSleepsUnseen), std::string(kSleepsRemedy));
}

void check_profiler(Inventory& inventory) {
  const int probe = 0;
  if (!read_own<int>(address_of(&probe))) {
    inventory.missing(
        "profiler", fmt::format("process_vm_readv fails ({}), so samples have no Python frames", describe_errno(errno)),
        "allow process_vm_readv in the container or sandbox");
    return;
  }
  const auto [source, refusal] = choose_timer_source();
  if (source != TimerSource::kTimer) {
    inventory.available("profiler", fmt::format("samples by perf's {} event", name_of(source)));
  } else {
    inventory.missing("profiler", describe_timer(refusal), std::string(kPerfRemedy));
  }
}

// It tries its parent, which is the Python of `laptime doctor`.
void check_stacks(Inventory& inventory) {
  const std::string topic(kStacksTopic);
  const PythonProcess::Access access = PythonProcess(getppid()).open();
  if (environment("LAPTIME_STACKS") == "0") {
    inventory.missing(topic, "they are switched off", "unset LAPTIME_STACKS");
  } else if (access == PythonProcess::Access::kReadable) {
    inventory.available(topic, "of Python 3.11 to 3.15, read from outside");
  } else if (access != PythonProcess::Access::kDenied) {
    inventory.missing(topic, "this Python's interpreter can't be read", "use a release of CPython 3.11 to 3.15");
  } else if (const Denial denial = explain_denial(getppid()); denial.spares_ancestors) {
    inventory.available(topic, "of the programs that laptime starts, and of kernels that load it");
    inventory.missing("stacks of other processes", denial.cause, denial.remedy);
  } else {
    inventory.missing(topic, denial.cause, denial.remedy);
  }
}

void check_unwinder(Inventory& inventory) {
  constexpr const char* kTopic = "native stacks";
  find_libdw() != nullptr ? inventory.available(kTopic, "in profiles, unwound by libdw")
                          : inventory.missing(kTopic, std::string(kNoLibdw), std::string(kLibdwRemedy));
}

void check_counters(Inventory& inventory) {
  constexpr const char* kTopic = "hardware counters";
  const Count count = CounterSet("instructions", {.reach = Reach::kThread}).blank().counts.front();
  count.reason.empty() ? inventory.available(kTopic, "`laptime counters` lists them")
                       : inventory.missing(kTopic, count.reason, count.remedy);
}

void check_folder(Inventory& inventory) {
  constexpr const char* kTopic = "recordings";
  const std::string folder = default_folder();
  std::error_code error;
  std::filesystem::path nearest = std::filesystem::absolute(folder, error);
  while (!path_exists(nearest) && nearest.has_relative_path()) nearest = nearest.parent_path();
  struct statvfs disk{};
  if (access(nearest.c_str(), W_OK | X_OK) != 0 || statvfs(nearest.c_str(), &disk) != 0) {
    inventory.missing(kTopic, fmt::format("cannot write to {} ({})", folder, describe_errno(errno)),
                      "set LAPTIME_DIR to a folder of yours");
  } else if (disk.f_bavail == 0) {
    inventory.missing(kTopic, fmt::format("the disk of {} is full", folder), "run `laptime clean`, or set LAPTIME_DIR");
  } else {
    inventory.available(kTopic,
                        fmt::format("in {}, with {} free", folder, format_bytes(disk.f_bavail * disk.f_frsize)));
  }
}

}  // namespace

std::string diagnose() {
  SensorSet sensors(SystemRoot::from_environment(), {.top = getpid(), .own_traffic = [] { return Usage{}; }}, kSecond);
  Inventory& inventory = sensors.inventory();
  if (!sensors.wait_for_devices(30 * kSecond)) {
    inventory.fault("GPUs", "a driver did not answer within 30 s", "check that nvidia-smi or amd-smi works");
  }
  // Some of a device's calls are made only between readings.
  for (int round = 0; round < 2; ++round) sensors.read(monotonic_now(), /*all=*/true, kSecond);
  check_limits(sensors.limits(), inventory);
  check_peaks(inventory);
  check_sleeps(inventory);
  check_stacks(inventory);
  check_profiler(inventory);
  check_unwinder(inventory);
  check_counters(inventory);
  check_folder(inventory);

  std::vector<Note> notes = inventory.take_notes();
  // The devices' thread adds its notes at any time.
  std::ranges::stable_partition(notes, [](const Note& note) { return !note.topic.ends_with("GPUs"); });
  Json checks = Json::array();
  for (const Note& note : notes) {
    checks.push_back({{"name", note.topic},
                      {"available", note.state == Note::State::kAvailable},
                      {"detail", note.detail},
                      {"remedy", note.remedy.empty() ? Json() : Json(note.remedy)}});
  }
  const Limits& limits = sensors.limits();
  const Json cpus = limits.millicpus.value ? Json(static_cast<double>(*limits.millicpus.value) / 1000) : Json();
  return dump({{"version", LAPTIME_VERSION},
               {"limits", {{"cpus", cpus}, {"memory_bytes", or_null(limits.memory_bytes.value)}}},
               {"checks", checks}});
}

}  // namespace laptime::inline collect::inline monitor
