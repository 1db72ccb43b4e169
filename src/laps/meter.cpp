#include "laps/meter.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"

namespace laptime {
namespace {

constexpr int kMostAttempts = 5;

GuardedDescriptor open_own(const char* name, int flags) {
  return GuardedDescriptor(FileDescriptor::open(std::string("/proc/self/") + name, flags));
}

std::string_view read_own(GuardedDescriptor& file) {
  return read_from_start(file.get(), Delivery::kAtOnce).value_or("");
}

rusage usage_of(int who) {
  rusage usage{};
  getrusage(who, &usage);
  return usage;
}

Nanos cpu_of(const rusage& usage) {
  return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * kSecond +
         (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * kMicrosecond;
}

// Living or unreaped ones. This reaps nothing.
bool has_children() {
  siginfo_t info{};
  return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

}  // namespace

Meter::Meter(bool count_self) : count_self_(count_self), io_(open_own("io", O_RDONLY)) {
  if (!count_self) return;
  statm_ = open_own("statm", O_RDONLY);
  status_ = open_own("status", O_RDONLY);
  if (environment("LAPTIME_EXACT_PEAK") != "0") clear_refs_ = open_own("clear_refs", O_WRONLY);
}

void Meter::note_own_traffic() {
  const Usage traffic = Usage::of(take_own_traffic());
  own_traffic_ += traffic;
  unshared_traffic_ += traffic;
}

Edge Meter::read(Side side, const TreeNews& news) {
  Edge edge;
  Nanos own_cpu = 0;
  const auto read_clocks = [&] {
    edge.time = monotonic_now();
    if (count_self_) own_cpu = read_clock(CLOCK_PROCESS_CPUTIME_ID).value_or(0);
  };
  if (side == Side::kEnd) read_clocks();
  own_traffic_ += news.descendants_traffic;
  const rusage reaped_before = reaped_;
  read_usage(edge);
  read_peak(news, reaped_before, edge);
  note_own_traffic();
  if (side == Side::kBegin) read_clocks();
  edge.usage.cpu += own_cpu;
  return edge;
}

// A child's usage moves to its parent when it is reaped. If that happens meanwhile, all is read again.
void Meter::read_usage(Edge& edge) {
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    reaped_ = usage_of(RUSAGE_CHILDREN);
    note_own_traffic();
    const auto io = parse_io(read_own(io_));
    edge.io_known = io.has_value();
    edge.usage = io.value_or(Usage{}) - own_traffic_;
    edge.usage.cpu = cpu_of(reaped_);

    bool steady = true;
    if (has_children() || (tree_ && tree_->group().members().size() > 1)) {
      if (!tree_) tree_ = std::make_unique<ProcessTree>(SystemRoot(), getpid(), PolledFile::Keep::kClosed);
      steady = tree_->refresh_exactly();
    }
    if (const Process* self = tree_ ? tree_->group().find(getpid()) : nullptr) {
      edge.usage += tree_->group().usage() - self->usage();
    }
    if (steady && cpu_of(usage_of(RUSAGE_CHILDREN)) == cpu_of(reaped_)) return;
  }
}

// The monitor's figure may be a sample old, so it is held between what their resident sizes allow now.
Meter::Descendants Meter::measure_descendants(const TreeNews& news) const {
  if (!tree_) return {};
  std::int64_t least = 0;
  std::int64_t most = 0;
  for (const Process& process : tree_->group().members()) {
    if (process.pid() == tree_->top()) continue;
    least += process.stat().forked ? 0 : process.resident().anonymous;
    most += process.resident().total();
  }
  return {most > 0, std::clamp(news.descendants_bytes, std::min(least, most), most)};
}

// /proc/self/status costs as much as all the rest of an edge, so it is read only where nothing else can tell.
std::int64_t Meter::read_high_water(std::int64_t resident_before) {
  const rusage own = usage_of(RUSAGE_SELF);
  const std::int64_t from_rusage = own.ru_maxrss * 1024;
  const std::int64_t faults = own.ru_minflt + own.ru_majflt;
  const bool could_grow = std::exchange(faults_, faults) != faults;
  if (was_reset_ && !could_grow) return std::max(resident_before, resident_);
  if (rusage_floor_ && from_rusage > *rusage_floor_) return std::max({from_rusage, resident_before, resident_});
  const auto status = parse_status(read_own(status_));
  return status ? status->high_water : from_rusage;
}

Peak Meter::own_peak(const TreeNews& news, Edge& edge) {
  const auto resident = parse_statm(read_own(statm_));
  const std::int64_t resident_before = std::exchange(resident_, resident.value_or(Resident{}).total());
  const std::int64_t high_water = read_high_water(resident_before);
  const bool is_new = std::exchange(high_water_, high_water) < high_water || was_reset_;
  if (!was_reset_ || high_water != resident_) was_reset_ = write_all(clear_refs_.get(), "5") == 0;
  if (was_reset_) edge.reset_high_water = high_water;
  if (!rusage_floor_) rusage_floor_ = usage_of(RUSAGE_SELF).ru_maxrss * 1024;
  if (is_new) return {high_water, false};
  if (!resident) return {};
  return {std::max({resident_before, resident_, news.peak_bytes}), true};
}

void Meter::read_peak(const TreeNews& news, const rusage& reaped_before, Edge& edge) {
  const Descendants before = std::exchange(descendants_, measure_descendants(news));
  // The largest of all children ever reaped. It is from this stretch if it has grown and none lived at the start.
  const bool child_peaked = reaped_.ru_maxrss > reaped_before.ru_maxrss && !before.any;
  const std::int64_t child_peak = child_peaked ? reaped_.ru_maxrss * 1024 : 0;
  const bool several = before.any || descendants_.any || news.had_children;
  if (!count_self_) {
    edge.peak = {std::max(child_peak, several ? news.peak_bytes : 0), several};
    return;
  }
  edge.peak = own_peak(news, edge);
  if (!edge.peak.bytes || (!several && cpu_of(reaped_) == cpu_of(reaped_before))) return;
  edge.peak = {std::max({*edge.peak.bytes + std::min(before.bytes, descendants_.bytes), resident_ + descendants_.bytes,
                         news.peak_bytes, child_peak}),
               true};
}

}  // namespace laptime
