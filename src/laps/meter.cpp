#include "laps/meter.h"

#include <fcntl.h>

#include "base/text.h"

namespace laptime {
namespace {

constexpr int kMostAttempts = 5;

GuardedDescriptor open_own(const char* name, int flags) {
  return GuardedDescriptor(FileDescriptor::open(std::string("/proc/self/") + name, flags));
}

std::string_view read_file(GuardedDescriptor& file) {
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

}  // namespace

Meter::Meter(bool count_self, std::function<bool(pid_t)> has_own_laps)
    : count_self_(count_self),
      may_reset_(environment("LAPTIME_EXACT_PEAK") != "0"),
      has_own_laps_(std::move(has_own_laps)),
      io_(open_own("io", O_RDONLY)) {
  if (!count_self) return;
  statm_ = open_own("statm", O_RDONLY);
  status_ = open_own("status", O_RDONLY);
  if (may_reset_) clear_refs_ = open_own("clear_refs", O_WRONLY);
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
    const auto io = parse_io(read_file(io_));
    edge.io_known = io.has_value();
    edge.usage = io.value_or(Usage{}) - own_traffic_;
    edge.usage.cpu = cpu_of(reaped_);

    const bool steady = descendants_.refresh();
    edge.usage += descendants_.usage();
    if (steady && cpu_of(usage_of(RUSAGE_CHILDREN)) == cpu_of(reaped_)) return;
  }
}

// /proc/self/status costs as much as all the rest of an edge, so it is read only where nothing else can tell.
std::int64_t Meter::read_high_water(std::int64_t resident_before) {
  const rusage own = usage_of(RUSAGE_SELF);
  const std::int64_t from_rusage = own.ru_maxrss * 1024;
  const std::int64_t faults = own.ru_minflt + own.ru_majflt;
  const bool could_grow = std::exchange(faults_, faults) != faults;
  if (was_reset_ && !could_grow) return std::max(resident_before, resident_);
  if (rusage_floor_ && from_rusage > *rusage_floor_) return std::max({from_rusage, resident_before, resident_});
  const auto status = parse_status(read_file(status_));
  return status ? status->high_water : from_rusage;
}

Peak Meter::own_peak(const TreeNews& news, Edge& edge) {
  const auto resident = parse_statm(read_file(statm_));
  const std::int64_t resident_before = std::exchange(resident_, resident.value_or(Resident{}).total());
  const std::int64_t high_water = read_high_water(resident_before);
  const bool is_new = std::exchange(high_water_, high_water) < high_water || was_reset_;
  if (!was_reset_ || high_water != resident_) was_reset_ = write_all(clear_refs_.get(), "5") == 0;
  if (was_reset_) edge.reset_high_water = high_water;
  if (is_new && resident_before > 0) edge.own_spike = high_water - std::max(resident_before, resident_);
  if (!rusage_floor_) rusage_floor_ = usage_of(RUSAGE_SELF).ru_maxrss * 1024;
  if (is_new) return {high_water, false};
  if (!resident) return {};
  return {std::max({resident_before, resident_, news.peak_bytes}), true};
}

void Meter::read_peak(const TreeNews& news, const rusage& reaped_before, Edge& edge) {
  // The largest of all children ever reaped. It is from this stretch if it has grown and none lived at the start.
  const bool child_peaked = reaped_.ru_maxrss > reaped_before.ru_maxrss && !descendants_.any_at_last_edge();
  const std::int64_t child_peak = child_peaked ? reaped_.ru_maxrss * 1024 : 0;
  const std::int64_t resident_before = resident_;
  edge.peak = count_self_ ? own_peak(news, edge) : Peak{};
  const Descendants::Memory below = descendants_.measure(
      news.descendants_bytes, news.descendants_spike, [this](pid_t pid) { return may_reset_ && !has_own_laps_(pid); });
  edge.reset_high_water = std::max(edge.reset_high_water, below.largest_reset);
  const bool several = below.any || news.had_children;
  if (!count_self_) {
    if (several) edge.peak = {std::max({child_peak, news.peak_bytes, below.now, below.peak}), true};
  } else if (edge.peak.bytes && (several || cpu_of(reaped_) != cpu_of(reaped_before))) {
    edge.peak = {std::max({*edge.peak.bytes + below.throughout, resident_ + below.now,
                           std::min(resident_before, resident_) + below.peak, news.peak_bytes, child_peak}),
                 true};
  }
}

}  // namespace laptime
