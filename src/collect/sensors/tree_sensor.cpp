#include "collect/sensors/tree_sensor.h"

#include <fcntl.h>

#include "base/kernel_count.h"
#include "base/text.h"
#include "base/units.h"

namespace laptime::inline collect::inline sensors {
namespace {

// Idle processes change too, when the kernel takes pages from them.
constexpr Nanos kThoroughPeriod = 2 * kSecond;
constexpr Nanos kThreadPeriod = 190 * kMillisecond;

}  // namespace

TreeSensor::TreeSensor(const SystemRoot& root, Options options, Sample& sample, Inventory& inventory)
    : options_(std::move(options)),
      tree_(root, options_.top, PolledFile::Keep::kOpen),
      meminfo_(root.proc("meminfo")),
      columns_(sample, ""),
      peak_(sample.gauge("peak_memory_bytes", 1024)),
      scheduler_stats_(root, sample),
      thread_budget_(0.0005, 20 * kMillisecond),
      calibration_budget_(0.005, 300 * kMillisecond) {
  if (!options_.count_top) reapers_cpu_[options_.top] = 0;
  describe(inventory);
}

void TreeSensor::adopt(pid_t pid, bool counts) {
  if (group().find(pid) != nullptr) return;
  tree_.refresh_exactly();
  if (group().find(pid) != nullptr) return;
  const Usage before = group().usage();
  tree_.adopt(pid);
  tree_.refresh_exactly();
  uncounted_ += larger_of_each(group().usage() - before, {});
  has_adopted_ = true;
  if (const Process* process = group().find(pid); process != nullptr && !counts)
    uncounted_.cpu -= reapers_cpu_[pid] = process->own_cpu();
}

void TreeSensor::describe(Inventory& inventory) {
  tree_.refresh(/*thorough=*/true);
  tree_.visit_threads();
  const Process* top = group().find(options_.top);
  visible_ = top != nullptr;
  if (!visible_) {
    inventory.fault("processes",
                    "/proc is hidden or another pid namespace's, so memory, I/O and living children are not measured",
                    "mount /proc in the container or sandbox");
    return;
  }
  inventory.available("processes", "CPU time, memory and threads of the whole process tree");
  io_known_ = top->io_known();
  if (io_known_) {
    inventory.available("I/O", "bytes and calls of read and write, and traffic to storage");
  } else {
    inventory.missing("I/O", "/proc/PID/io can't be read", "use a kernel built with CONFIG_TASK_IO_ACCOUNTING");
  }
  if (top->waits_known()) {
    inventory.available("run-queue wait", "for each thread");
  } else {
    inventory.missing("run-queue wait", "/proc/PID/schedstat can't be read",
                      "use a kernel built with CONFIG_SCHED_INFO");
  }
  // Reading it would hold up the first sample.
  if (FileDescriptor::open(group().root().proc(options_.top, "smaps_rollup"), O_RDONLY)) {
    inventory.available("shared pages", "counted once, from /proc/PID/smaps_rollup");
  } else {
    inventory.missing("shared pages", "/proc/PID/smaps_rollup can't be read, so pages that a fork copies are missed",
                      "use Linux 4.14 or later");
  }
}

bool TreeSensor::visit_threads_if_due(Nanos now) {
  if (now < next_thread_visit_ || !thread_budget_.allows(now)) return false;
  next_thread_visit_ = now + kThreadPeriod;
  thread_budget_.spend_on([this] { tree_.visit_threads(); });
  return true;
}

// A large tree's survey uses up the budget, so it is better taken after a burst of page faults than amid one.
bool TreeSensor::should_wait_for_calm(Nanos now) {
  constexpr std::int64_t kLargeTree = 8192 * kMebibyte;
  constexpr std::int64_t kBurst = 4 * kMebibyte;
  constexpr Nanos kLongestWait = 2 * kSecond;
  std::int64_t faults = 0;
  std::int64_t resident = 0;
  for (const Process* process : counted_) {
    faults += process->stat().faults;
    resident += process->resident().total();
  }
  const bool is_burst = (faults - std::exchange(faults_, faults)) > kBurst / page_bytes();
  if (!is_burst || resident < kLargeTree) last_calm_ = now;
  return last_calm_ != now && now - last_calm_ < kLongestWait;
}

void TreeSensor::calibrate_if_due(Nanos now, Nanos patience) {
  const bool is_due = !should_wait_for_calm(now) && !survey_.is_under_way() && counted_.size() > 1 &&
                      calibration_budget_.allows(now) &&
                      (memory_.in_doubt() || (memory_.worth_checking() && calibration_budget_.has_plenty()));
  if (is_due && !survey_.begin(group().root(), memory_.begin_calibration(group())))
    memory_.calibrate(group(), std::nullopt);
  if (const auto result = survey_.take_result(is_due ? patience : 0)) {
    calibration_budget_.spend(result->cpu);
    memory_.calibrate(group(), result->shares);
  }
}

void TreeSensor::read(Nanos now, Sample& sample, Nanos patience) {
  if (!visible_) return;
  // What older processes have waited so far must be in the first sample, and not come as a leap later.
  if (next_thorough_ == 0) tree_.refresh(/*thorough=*/true);
  if (visit_threads_if_due(now)) columns_.set_run_queue_wait(sample, tree_.group().run_queue_wait());
  const bool thorough = now >= next_thorough_;
  if (thorough) next_thorough_ = now + kThoroughPeriod;
  // A child that was reaped during the pass is in no total until its parent is read again. At a program's end, no later
  // sample would make up for that.
  if (!tree_.refresh(thorough)) tree_.refresh(/*thorough=*/false);

  Usage usage = group().usage() - options_.own_traffic() - uncounted_;
  counted_ = group().all();
  for (auto& [pid, cpu] : reapers_cpu_) {
    if (const Process* reaper = group().find(pid)) {
      cpu = reaper->own_cpu();
      std::erase(counted_, reaper);
    } else {
      uncounted_.cpu += cpu;
    }
    usage.cpu -= cpu;
  }
  // Their numbers may be used again.
  std::erase_if(reapers_cpu_, [this](const auto& entry) { return group().find(entry.first) == nullptr; });
  columns_.set_usage(sample, usage, io_known_);
  columns_.hold_back_cpu(now, sample);

  memory_.update(group(), [this] { return keyed_kibibytes(meminfo_.read().value_or(""), "AnonPages:"); });
  calibrate_if_due(now, patience);
  footprint_ = memory_.footprint(counted_);
  // A high-water mark may be older than the recording.
  if (std::exchange(first_read_, false)) footprint_.peak_bytes = footprint_.bytes;
  columns_.set_levels(sample, counted_, footprint_);
  scheduler_stats_.set(now, counted_, sample);
  sample.set(peak_, footprint_.peak_bytes / 1024);
}

}  // namespace laptime::inline collect::inline sensors
