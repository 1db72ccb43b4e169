#include "monitor/sensor_set.h"

#include "sensors/cgroup_sensor.h"
#include "sensors/cpu_energy_sensor.h"
#include "sensors/system_sensor.h"
#include "sensors/user_sensor.h"

namespace laptime {
namespace {

// Drivers update their figures no faster.
constexpr Nanos kGpuPeriod = 100 * kMillisecond;

// A little early, so that a sensor as slow as the interval isn't skipped when a tick comes late.
Nanos next_due(Nanos now, Nanos period) { return now + period - std::min(period / 8, 20 * kMillisecond); }

}  // namespace

SensorSet::SensorSet(const SystemRoot& root, TreeSensor::Options program, Nanos interval)
    : limits_(find_limits(root, affinity_cpus())),
      tree_(root, std::move(program), sample_, *inventory_),
      unreclaimable_(root, limits_, tree_, sample_, *inventory_),
      gpus_([root, pids = pids_, inventory = inventory_] { return GpuSensor::find(root, pids, *inventory); }) {
  sensors_.push_back({std::make_unique<ThrottlingSensor>(root, limits_, sample_, *inventory_)});
  sensors_.push_back({std::make_unique<CpuEnergySensor>(root, sample_, *inventory_)});
  sensors_.push_back({std::make_unique<UserSensor>(root, tree_.footprint(), sample_, *inventory_)});
  sensors_.push_back({std::make_unique<SystemSensor>(root, interval, sample_)});
  sensors_.push_back({std::make_unique<SlowSystemSensor>(root, sample_)});
}

const Sample& SensorSet::read(Nanos now, bool all, Nanos patience) {
  sample_.begin_row();
  tree_.read(now, sample_, patience);
  unreclaimable_.read(now, all, sample_);
  const bool ask_gpus = !gpus_.absent() && (all || now >= gpus_due_);
  if (ask_gpus) {
    std::set<pid_t> pids;
    for (const Process* process : tree_.counted()) pids.insert(process->pid());
    pids_->set(std::move(pids));
    gpus_.request();
    gpus_due_ = next_due(now, kGpuPeriod);
  }
  for (auto& [sensor, due] : sensors_) {
    if (!all && now < due && !sensor->is_outdated()) continue;
    sensor->read(now, sample_);
    due = next_due(now, sensor->period());
  }
  gpus_.collect(sample_, ask_gpus ? patience : 0);
  return sample_;
}

}  // namespace laptime
