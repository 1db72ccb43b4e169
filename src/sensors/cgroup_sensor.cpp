#include "sensors/cgroup_sensor.h"

#include <algorithm>
#include <cstdlib>

#include "base/kernel_count.h"
#include "base/text.h"
#include "sensors/cgroup.h"

namespace laptime {

ThrottlingSensor::ThrottlingSensor(const SystemRoot& root, const Limits& limits, Sample& sample, Inventory& inventory)
    : throttled_(sample.rate("throttled_cores", 1e-6)) {
  if (!limits.quota_cgroup.empty()) {
    stat_ = PolledFile(limits.quota_cgroup + "/cpu.stat");
    inventory.available("throttling", "from " + stat_.path());
  } else if (!find_cgroups(root, "cpu").folders.empty()) {
    unlimited_ = true;
    inventory.available("throttling", "none, since no cgroup sets a CPU quota");
  } else {
    inventory.missing("throttling", "no cgroup file system is visible", "mount /sys/fs/cgroup, read-only will do");
  }
}

void ThrottlingSensor::read(Nanos /*now*/, Sample& sample) {
  const std::string_view text = stat_.read().value_or("");
  if (unlimited_) {
    sample.set(throttled_, 0);
  } else if (const auto version_1 = keyed_integer(text, "throttled_time")) {
    sample.set(throttled_, *version_1 / kMicrosecond);
  } else {
    sample.set(throttled_, keyed_integer(text, "throttled_usec"));
  }
}

MemoryCgroupSensor::MemoryCgroupSensor(const SystemRoot& root, const Limits& limits, const Footprint& tree,
                                       Sample& sample, Inventory& inventory)
    : tree_(&tree), memory_(sample.gauge("cgroup_memory_bytes", 1024)), kills_(sample.gauge("oom_kills")) {
  const CgroupChain chain = find_cgroups(root, "memory");
  version_2_ = chain.version == 2;
  if (!limits.memory_cgroup.empty()) {
    limit_bytes_ = limits.memory_bytes.value;
    if (version_2_) usage_ = PolledFile(limits.memory_cgroup + "/memory.current");
    stat_ = PolledFile(limits.memory_cgroup + "/memory.stat");
  }
  // The nearest cgroup that has the controller. It counts the host's out-of-memory kills among its members too.
  const std::string name = version_2_ ? "/memory.events" : "/memory.oom_control";
  const auto nearest =
      std::ranges::find_if(chain.folders, [&](const auto& folder) { return path_exists(folder + name); });
  if (nearest != chain.folders.end()) {
    events_ = PolledFile(*nearest + name);
    inventory.available("out-of-memory kills", "from " + events_.path());
  } else {
    inventory.missing("out-of-memory kills", "no memory cgroup is visible, so such a kill looks like any other",
                      "mount /sys/fs/cgroup, read-only will do");
  }
}

bool MemoryCgroupSensor::is_outdated() const {
  return limit_bytes_ && std::abs(tree_->bytes - tree_bytes_when_read_) > *limit_bytes_ / 20;
}

void MemoryCgroupSensor::read(Nanos /*now*/, Sample& sample) {
  tree_bytes_when_read_ = tree_->bytes;
  // The kernel drops cached files and directory entries before it kills, so they don't count against the limit.
  const Reading usage = version_2_ ? usage_.read_count() : std::nullopt;
  if (const auto stat = stat_.read()) {
    const auto part = [&](std::string_view key) { return keyed_integer(*stat, key).value_or(0); };
    shared_bytes_ = keyed_integer(*stat, version_2_ ? "shmem" : "total_shmem");
    if (usage) {
      const std::int64_t cached = part("inactive_file") + part("active_file") + part("slab_reclaimable");
      sample.set(memory_, std::max<std::int64_t>(*usage - cached, 0) / 1024);
    } else if (const Reading anonymous = keyed_integer(*stat, "total_inactive_anon")) {
      // Version 1 doesn't say how much of its usage is the kernel's caches. These lists hold shared memory too.
      sample.set(memory_, (*anonymous + part("total_active_anon") + part("total_unevictable")) / 1024);
    }
  }
  sample.set(kills_, kills_total_.update(keyed_integer(events_.read().value_or(""), "oom_kill")));
}

}  // namespace laptime
