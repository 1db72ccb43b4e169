#include "sensors/unreclaimable_sensor.h"

#include <algorithm>
#include <cstdlib>

#include "base/kernel_count.h"
#include "base/units.h"
#include "sensors/peak_estimator.h"

namespace laptime {
namespace {

// In bytes. fallocate() does not clear its pages, so it is quicker than any copy.
constexpr std::int64_t kMostAllocatedPerNanosecond = 32;
constexpr std::int64_t kStepsToLimit = 40;
constexpr std::int64_t kSteadyMapping = 16 * kMebibyte;

// Coarse, so that the columns seldom change and take few bytes.
std::int64_t nearest_mebibytes(std::int64_t bytes) { return (bytes + kMebibyte / 2) / kMebibyte; }

}  // namespace

UnreclaimableSensor::UnreclaimableSensor(const SystemRoot& root, const Limits& limits, const TreeSensor& tree,
                                         Sample& sample, Inventory& inventory)
    : tree_(&tree),
      limit_bytes_(limits.memory_bytes.value.value_or(INT64_MAX)),
      cgroup_(root, limits, tree.footprint(), sample, inventory),
      meminfo_(root.proc("meminfo")),
      vmstat_(root.proc("vmstat"), PolledFile::Keep::kOpen, Delivery::kByRecord),
      shm_files_(root.dev("shm")),
      budget_(0.0005, 50 * kMillisecond),
      peak_(sample.gauge("peak_unreclaimable_bytes", kMebibyte)),
      mapped_files_(sample.gauge("mapped_file_bytes", kMebibyte)),
      tmpfs_(sample.gauge("tmpfs_bytes", kMebibyte)),
      peak_mapped_files_(sample.gauge("peak_mapped_file_bytes", kMebibyte)) {}

UnreclaimableSensor::Activity UnreclaimableSensor::activity() const {
  const Usage& usage = tree_->usage();
  return {usage.write_bytes - usage.storage_write_bytes, tree_->footprint().shm_bytes,
          tree_->kernel_cpu() * kMostAllocatedPerNanosecond};
}

AnonymousCeiling::Counts UnreclaimableSensor::count_faults() {
  std::int64_t faults = 0;
  for (const Process& process : tree_->group().members())
    faults += process.stat().faults + process.stat().children_faults;
  return {faults, parse_huge_faults(vmstat_.read())};
}

void UnreclaimableSensor::read_shared(Nanos now, const Activity& activity, Sample& sample) {
  const Activity before = std::exchange(when_read_, activity);
  due_ = now + cgroup_.period() - 20 * kMillisecond;
  cgroup_.read(now, sample);
  const std::int64_t credit = std::max<std::int64_t>(activity.written - before.written, 0) +
                              std::max<std::int64_t>(activity.mapped - before.mapped, 0);
  const std::int64_t share_before = share_.bytes();
  // Time in the kernel is a weak sign. It will do in a cgroup, where few others are at work, or if the user's files
  // grow.
  if (const Reading of_cgroup = cgroup_.shared_bytes()) {
    share_.update(now, *of_cgroup, std::max(credit, activity.in_kernel - before.in_kernel));
  } else if (const Reading of_host = keyed_kibibytes(meminfo_.read().value_or(""), "Shmem:")) {
    const std::int64_t in_files = std::min(shm_files_.growth(*of_host), activity.in_kernel - in_kernel_earlier_);
    share_.update(now, *of_host, std::max(credit, in_files));
  }
  in_kernel_earlier_ = before.in_kernel;
  was_rising_ = share_.bytes() > share_before;
}

void UnreclaimableSensor::read(Nanos now, bool thorough, Sample& sample) {
  const Activity active = activity();
  const bool has_news = std::max({active.written - when_read_.written, std::abs(active.mapped - when_read_.mapped),
                                  active.in_kernel - when_read_.in_kernel}) > limit_bytes_ / kStepsToLimit;
  if (thorough || now >= due_ || cgroup_.is_outdated()) {
    read_shared(now, active, sample);
  } else if ((has_news || was_rising_) && budget_.allows(now)) {
    budget_.spend_on([&] { read_shared(now, active, sample); });
  }
  if (!tree_->is_visible()) return;

  const Footprint& footprint = tree_->footprint();
  // What is mapped is resident, and counted there.
  const std::int64_t tmpfs = std::max<std::int64_t>(share_.bytes() - footprint.shm_bytes, 0);
  const std::int64_t level = footprint.bytes - footprint.file_bytes + tmpfs;
  // A high-water mark doesn't say what it was made of. It may have been files if some came or went meanwhile, and it
  // was if the limit has allowed what it otherwise forbids, or if there were too few page faults.
  const std::int64_t spike = footprint.peak_bytes - footprint.file_bytes + std::min(tmpfs, tmpfs_before_);
  const std::int64_t beyond_faults =
      spike > level + kSteadyMapping ? spike - std::max(ceiling_.bytes(count_faults()), level) : 0;
  const std::int64_t unseen_files = beyond_faults > kSteadyMapping ? beyond_faults : 0;
  const bool is_credible = std::abs(footprint.file_bytes - files_before_) < kSteadyMapping && spike <= limit_bytes_;
  const std::int64_t peak = is_credible ? std::max(level, spike - unseen_files) : level;
  if (ceiling_.needs_mark(now)) ceiling_.mark(now, count_faults(), level);
  files_before_ = footprint.file_bytes;
  tmpfs_before_ = tmpfs;
  sample.set(peak_, nearest_mebibytes(peak));
  sample.set(mapped_files_, nearest_mebibytes(footprint.file_bytes));
  sample.set(peak_mapped_files_, nearest_mebibytes(footprint.file_bytes + unseen_files));
  sample.set(tmpfs_, nearest_mebibytes(tmpfs));
}

}  // namespace laptime
