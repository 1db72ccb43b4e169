#include "collect/monitor/monitor.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "base/bound_threads.h"
#include "base/cpus.h"
#include "collect/ipc/monitor_link.h"
#include "collect/monitor/metric_sensor.h"
#include "format/folder.h"
#include "format/process_tables.h"
#include "format/tables.h"

namespace laptime::inline collect::inline monitor {
namespace {

constexpr Nanos kLongestDeviceWait = 50 * kMillisecond;
// With a long interval, a process that has inherited the owner's socket must not keep the monitor alive.
constexpr Nanos kLongestSleep = kSecond;
// In case the monitor is killed with the ranks.
constexpr Nanos kProgressPeriod = 30 * kSecond;

volatile std::sig_atomic_t terminated = 0;

// A batch system sends SIGTERM to every process, and the program may go on to write a checkpoint. Its profile needs us.
bool is_dismissed(const SegmentHeader& page) {
  const ProfileControl& profile = page.modes.profile;
  // A lease would wait for workers that are gone.
  return terminated != 0 && !profile.has_samplers() && (profile.current == 0 || page.lifetime == Lifetime::kLease);
}

TreeSensor::Options tree_options(SegmentHeader& page) {
  return {.top = page.owner, .count_top = !page.owner_only_reaps, .own_traffic = [&page] {
            return page.own_traffic.load();
          }};
}

}  // namespace

void tell_owner(int socket, const std::string& message) {
  send(socket, message.data(), message.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

Monitor::Monitor(const std::string& recording, const std::shared_ptr<SharedSegment>& segment, int socket)
    : recording_(recording),
      page_(&segment->page()),
      socket_(socket),
      server_(recording, segment->descriptor()),
      writer_(recording, WriterInfo::of_this_process(role::kMonitor)),
      sensors_(SystemRoot::from_environment(), tree_options(*page_), page_->interval, &page_->gpu_users),
      clients_(*page_),
      exits_(*page_, SystemRoot::from_environment(), writer_),
      lap_processes_(*page_),
      peak_watch_(*page_),
      ranks_(*page_, SystemRoot::from_environment(), writer_),
      backoff_(page_->interval, page_->may_back_off, monotonic_now()),
      series_(*page_, sensors_.limits()),
      drain_(
          recording, page_->buffers, page_->modes, [segment] { return segment->map_buffers(); },
          [socket](const std::string& message) { tell_owner(socket, message); }),
      stacks_(segment) {
  sensors_.add(std::make_unique<MetricSensor>(page_->metrics, writer_));
  page_->monitor = getpid();
  store_limits(sensors_.limits());
}

void Monitor::store_limits(const Limits& limits) {
  writer_.add_row(
      tables::limits(), monotonic_now(),
      {limits.millicpus.value, limits.millicpus.source, limits.memory_bytes.value, limits.memory_bytes.source});
}

// So that a reader can join the limits of several monitors on one host.
void Monitor::store_allotment(const Limits& limits) {
  const Allotment shared = find_allotment(limits);
  writer_.add_row(tables::cpu_allotments(), monotonic_now(),
                  {format_cpu_list(affinity_of()), shared.millicpus, shared.cgroup});
}

// Some OpenMP runtimes pin the main thread long before they start the others. True if those bring more CPUs.
bool Monitor::follow_bound_threads() {
  const Process* owner = sensors_.tree().group().find(page_->owner);
  if (owner == nullptr || std::exchange(owners_threads_, owner->stat().threads) == owner->stat().threads) return false;
  return openmp_binds_threads() && widen_affinity_by(page_->owner);
}

void Monitor::run() {
  std::signal(SIGTERM, [](int) { terminated = 1; });
  std::signal(kWakeSignal, [](int) {});
  sensors_.wait_for_devices(kLongestDeviceWait);
  poll(/*forced=*/true);
  while (!page_->closing && !is_dismissed(*page_) && !writer_.failure() && !clients_.all_gone(sensors_.tree())) {
    const bool woken = wait_for_next_poll();
    if (page_->closing) break;
    woken || monotonic_now() >= backoff_.next_poll() ? poll(woken) : lap_processes_.follow_strays();
  }
  if (page_->lifetime != Lifetime::kOwner) page_->closing = true;
  poll(/*forced=*/true);
  ranks_.store_progress(monotonic_now());
  drain_.close();
  writer_.close();
  if (clients_.abandoned()) remove_recording(recording_);
  page_->monitor_done = true;
  if (!writer_.failure()) return;
  if (!page_->write_failure_told.exchange(true))
    tell_owner(socket_, std::string(kSamplingStopped) + *writer_.failure());
}

// True if someone woke the monitor, or went away.
bool Monitor::wait_for_next_poll() {
  page_->monitor_idle = backoff_.is_idle();
  // A Dekker handshake: the owner counts its lap before it reads the flag, so one of us sees the other.
  if (backoff_.is_idle() && page_->owner_open_laps > 0) return true;
  // Without the owner's socket, nothing tells of the program's end.
  const Nanos longest = lap_processes_.patience(socket_ >= 0 ? kLongestSleep : kDefaultInterval);
  const timespec timeout = to_timespec(std::clamp<Nanos>(backoff_.next_poll() - monotonic_now(), 0, longest));
  std::vector<pollfd> sources{{.fd = socket_, .events = POLLIN}};
  ranks_.add_descriptors(sources);
  exits_.add_descriptors(sources);
  // The wake signal gets through only here, so that none is missed.
  sigset_t none;
  sigemptyset(&none);
  const int ready = ppoll(sources.data(), sources.size(), &timeout, &none);
  if (ready <= 0 || sources.front().revents == 0) return ready != 0;
  std::array<char, 8> byte{};
  ssize_t size = 0;
  do {
    size = recv(socket_, byte.data(), byte.size(), MSG_DONTWAIT);
  } while (size > 0);
  if (size == 0 || errno != EAGAIN) socket_ = -1;
  return true;
}

void Monitor::poll(bool forced) {
  forced |= exits_.update();
  const std::int64_t flushes_requested = page_->flushes_requested;
  forced |= flushes_requested != page_->flushes_done;
  const bool devices_open = page_->monitor_ready || sensors_.wait_for_devices(0);
  if (clients_.add_new_clients(sensors_.tree()) || follow_bound_threads()) {
    const bool of_all_tasks = page_->lifetime == Lifetime::kRanks;
    const Limits limits = find_limits(SystemRoot::from_environment(), affinity_cpus(), of_all_tasks);
    store_limits(limits);
    series_.set_cpus(limits);
    if (of_all_tasks) store_allotment(limits);
  }
  lap_processes_.prepare();
  const Nanos now = monotonic_now();
  const Sample& sample = sensors_.read(now, forced || backoff_.is_idle(),
                                       forced ? kLongestDeviceWait : std::min(page_->interval / 2, kLongestDeviceWait));
  const TreeSensor& tree = sensors_.tree();
  forced |= lap_processes_.update(now, tree, writer_);
  forced |= ranks_.update(now, tree);
  if (now >= next_progress_ || (page_->lifetime != Lifetime::kRanks && flushes_requested != page_->flushes_done)) {
    ranks_.store_progress(now);
    next_progress_ = now + kProgressPeriod;
  }

  series_.add(now, sample);
  backoff_.set_interval(page_->interval);
  const IdleBackoff::Poll poll{now, page_->owner_open_laps > 0, tree.cpu(), tree.footprint().bytes};
  const bool is_kept = backoff_.polled(poll);
  stacks_.follow(stack_targets(), backoff_.is_idle());
  if (is_kept || forced) {
    store(sample, now);
    if (forced || backoff_.flush_due(poll) || samples_->full() || devices_open != page_->monitor_ready) {
      const std::int64_t before = writer_.bytes_written();
      store_findings(now);
      stacks_.write(writer_, /*whole=*/forced || backoff_.is_idle());
      writer_.flush();
      backoff_.flushed(poll, writer_.bytes_written() - before);
    }
  }
  page_->monitor_ready = devices_open;
  if (flushes_requested != page_->flushes_done) drain_.catch_up();
  page_->flushes_done = flushes_requested;
}

std::vector<StackTarget> Monitor::stack_targets() const {
  std::vector<StackTarget> targets;
  for (const Process* process : sensors_.tree().counted()) {
    const ProcStat& stat = process->stat();
    if (stat.ended()) continue;
    targets.push_back({process->pid(), stat.start_ticks, stat.parent, ranks_.first_process_of(process->pid()),
                       stat.threads, stat.forked, stat.name});
  }
  return targets;
}

void Monitor::store(const Sample& sample, Nanos now) {
  if (samples_ == nullptr || samples_->schema().columns.size() != sample.columns().size()) {
    writer_.flush();
    samples_ = &writer_.add_table({std::string(tables::kSamples), sample.columns()});
  }
  samples_->add_row(now, sample.values());
  ranks_.store_sample(now);
}

void Monitor::store_findings(Nanos now) {
  for (const GpuInfo& gpu : sensors_.inventory().take_gpus()) {
    series_.note(gpu);
    writer_.add_row(
        tables::gpus(), now,
        {gpus_stored_++, gpu.vendor, gpu.name, gpu.id, gpu.memory_bytes, gpu.power_limit_mw, gpu.includes_cpu});
  }
  for (const auto& [pid, gpu] : sensors_.inventory().take_gpu_users())
    writer_.add_row(tables::gpu_users(), now, {pid, gpu});
  for (const Note& note : sensors_.inventory().take_notes()) {
    if (note.state == Note::State::kAvailable) continue;
    const bool fault = note.state == Note::State::kFault;
    writer_.add_row(tables::notes(), now, {note.topic, note.detail, note.remedy, fault});
    if (fault && topics_told_.insert(note.topic).second) tell_owner(socket_, note.detail + "; " + note.remedy);
  }
}

}  // namespace laptime::inline collect::inline monitor
