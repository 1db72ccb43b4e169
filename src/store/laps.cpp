#include "store/laps.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "format/rows.h"
#include "format/tables.h"
#include "store/pauses.h"
#include "store/process_end.h"

namespace laptime::inline store {
namespace {

// Finds a file's laps by their ids. Those mostly count up, so it keeps runs of them.
class LapIndex {
 public:
  std::optional<std::size_t> find(std::int64_t id) const {
    auto run = runs_.upper_bound(id);
    if (run == runs_.begin()) return std::nullopt;
    --run;
    const std::uint64_t step = static_cast<std::uint64_t>(id) - static_cast<std::uint64_t>(run->first);
    return step < run->second.length ? std::optional(run->second.first + step) : std::nullopt;
  }

  // For an id that is new, and the next index.
  void add(std::int64_t id, std::size_t index) {
    const bool goes_on = id != INT64_MIN && index > 0 && find(id - 1) == index - 1;
    ++(goes_on ? std::prev(runs_.upper_bound(id))->second : runs_[id] = {index, 0}).length;
  }

 private:
  struct Run {
    std::size_t first = 0;
    std::size_t length = 0;
  };
  std::map<std::int64_t, Run> runs_;  // by the first id
};

std::int32_t saturated(std::int64_t value) {
  return static_cast<std::int32_t>(std::clamp<std::int64_t>(value, INT32_MIN, INT32_MAX));
}

// The laps of one process.
class StreamLaps {
 public:
  StreamLaps(const Recording& recording, const Stream& stream, HostSamples* samples, std::vector<Lap>& laps)
      : recording_(&recording), stream_(&stream), samples_(samples), laps_(&laps), first_(laps.size()) {}

  void read(LapSelection selection) {
    const auto selected = select_laps(*stream_, selection);
    if (selected && selected->empty()) return;
    const auto read_table = [&](const Schema& table, void (StreamLaps::*read_row)(const Row&)) {
      for_each_row(*stream_, table, [&](const Row& row) {
        if (!selected || selected->contains(row.integer("id").value_or(0))) (this->*read_row)(row);
      });
    };
    read_table(tables::lap_begins(), &StreamLaps::read_begin);
    read_table(tables::lap_ends(), &StreamLaps::read_end);
    read_table(tables::lap_cores(), &StreamLaps::read_core_type);
    read_table(tables::lap_counters(), &StreamLaps::read_counter);
    read_table(tables::lap_gpu_work(), &StreamLaps::read_gpu_work);
    read_table(tables::lap_gpu_queues(), &StreamLaps::read_gpu_queue);
    stream_->release_pages();
    find_last_sign_of_life();
    // Inner laps first, so that an outer one that never ended gets their peaks.
    for (std::size_t index = laps_->size(); index-- > first_;) {
      Lap& lap = (*laps_)[index];
      if (is_unfinished(lap)) finish(lap);
      if (lap.parent && is_unfinished((*laps_)[*lap.parent]))
        raise_peak((*laps_)[*lap.parent], lap.measures[Measure::kPeakMemory]);
    }
    for (std::size_t index = first_; index < laps_->size(); ++index) {
      Lap& lap = (*laps_)[index];
      lap.start_s = recording_->seconds_since_start(*stream_, lap.start);
      if (lap.ended || lap.status) add_devices(index);
    }
  }

 private:
  // From a lap's start.
  struct Queue {
    Nanos backlog = -1;  // if unknown
    Nanos done = 0;
  };

  void add_devices(std::size_t index) {
    Lap& lap = (*laps_)[index];
    const Queue queue = index - first_ < queues_.size() ? queues_[index - first_] : Queue();
    Interval work{0, lap.end - lap.start};
    if (queue.backlog >= 0 && lap.ended) work = add_gpu_queue(queue.backlog, queue.done, lap.measures);
    if (samples_ == nullptr) return;
    GpuTimes times{.all = {lap.start + work.from, lap.start + work.to}};
    for (auto [one, end] = queues_by_gpu_.equal_range(index); one != end; ++one) {
      const auto& [uuid, own] = one->second;
      times.by_gpu[uuid] = {lap.start + own.backlog, std::max(lap.start + std::max(own.backlog, own.done), lap.end)};
    }
    samples_->add_sampled({lap.start, lap.end}, times, lap.measures, lap.rank ? stream_->writer().process.pid : 0);
    if (!lap.main || lap.rank) return;
    // The sample after a command's end has its last moments, and nothing else.
    samples_->add_programs_tensors({lap.start, lap.kind == lap_kind::kCommand ? INT64_MAX : lap.end}, lap.measures);
  }

  // A later row takes the place of one that was written while the GPU was still at work.
  void read_gpu_work(const Row& row) {
    const auto index = by_id_.find(row.integer("id").value_or(0));
    if (!index) return;
    Measures& measures = (*laps_)[*index].measures;
    measures.set(Measure::kGpuPeakTensors, row.number("peak_tensor_bytes"));
    // Only the least that it took.
    measures.set(Measure::kWall, measures[Measure::kWall], row.flag("is_pending"));
    if (!row.integer("backlog_ns") || !row.integer("done_ns")) return;
    queues_.resize(laps_->size() - first_);
    queues_[*index - first_] = queue_in(row);
  }

  void read_gpu_queue(const Row& row) {
    if (const auto index = by_id_.find(row.integer("id").value_or(0)))
      queues_by_gpu_.emplace(*index, std::pair(row.string("gpu"), queue_in(row)));
  }

  static Queue queue_in(const Row& row) {
    const auto time = [&](std::string_view column) {
      return std::clamp<Nanos>(row.integer(column).value_or(0), 0, INT64_MAX / 8);
    };
    return {time("backlog_ns"), time("done_ns")};
  }

  static bool is_unfinished(const Lap& lap) { return !lap.ended; }

  static void raise_peak(Lap& lap, OptionalDouble peak) {
    if (peak > lap.measures[Measure::kPeakMemory]) lap.measures.estimate(Measure::kPeakMemory, peak);
  }

  Lap& lap_with_id(const Row& row) {
    const std::int64_t id = row.integer("id").value_or(0);
    if (const auto known = by_id_.find(id)) return (*laps_)[*known];
    by_id_.add(id, laps_->size());
    Lap& lap = laps_->emplace_back(Lap{.kind = region_, .stream = stream_});
    if (const auto rank = stream_->writer().rank) lap.rank = saturated(*rank);
    return lap;
  }

  void read_begin(const Row& row) {
    const auto parent = by_id_.find(row.integer("parent").value_or(0));
    Lap& lap = lap_with_id(row);
    lap.name = row.text("name");
    lap.source = row.text("source");
    if (const auto kind = row.text("kind"); kind && lap.kind != *kind) lap.kind = InternedText(*kind);
    lap.parent = parent;
    lap.thread = saturated(row.integer("thread").value_or(0));
    lap.main = row.flag("main");
    lap.may_suspend = lap.kind == region_ && row.integer("may_suspend") != 0;
    lap.start = lap.end = row.time();
  }

  void read_end(const Row& row) {
    Lap& lap = lap_with_id(row);
    const Nanos wall = std::clamp<Nanos>(row.integer("wall_ns").value_or(0), 0, INT64_MAX / 4);
    lap.status = row.text("status");
    lap.ended = lap.status != lap_status::kRunning;
    lap.end = row.time();
    lap.start = lap.end - wall;
    const bool sampled = row.flag("from_samples");
    const bool shared = row.flag("usage_is_estimate");
    lap.measures.set(Measure::kWall, row.integer("wall_ns") ? OptionalDouble(to_seconds(wall)) : std::nullopt);
    lap.measures.set(Measure::kCpu, row.number("cpu_ns", 1e-9), sampled || shared);
    lap.measures.set(Measure::kPeakMemory, row.number("peak_memory_bytes"), sampled || row.flag("peak_is_estimate"));
    lap.measures.set(Measure::kRead, row.number("read_bytes"), sampled || shared);
    lap.measures.set(Measure::kWrite, row.number("write_bytes"), sampled || shared);
    lap.measures.set(Measure::kStorageRead, row.number("storage_read_bytes"), shared);
    lap.measures.set(Measure::kStorageWrite, row.number("storage_write_bytes"), shared);
    if (samples_ != nullptr && row.flag("only_monitored")) samples_->add_stand_ins(lap.start, lap.end, lap.measures);
  }

  // A later row takes the place of one that was written while the lap ran.
  template <typename Entry>
  static Entry& named(std::vector<Entry>& entries, const Row& row) {
    const std::string_view name = row.text("name").value_or("");
    const auto found = std::ranges::find(entries, name, &Entry::name);
    return found != entries.end() ? *found : entries.emplace_back(Entry{std::string(name)});
  }

  void read_core_type(const Row& row) {
    CoreUse& use = named(lap_with_id(row).measures.counts().cores, row);
    use = {use.name, row.string("cpus"), row.number("cpu_ns", 1e-9), row.number("instructions")};
  }

  void read_counter(const Row& row) {
    Counts& counts = lap_with_id(row).measures.counts();
    Count& count = named(counts.counts, row);
    const Amount amount{row.number("value", row.flag("in_millionths") ? 1e-6 : 1), row.number("per"),
                        row.flag("is_estimate")};
    const auto type = row.integer("core_type");
    if (!type) {
      count = {count.name, amount, {}, row.string("reason"), row.string("remedy")};
    } else if (*type >= 0 && *type < std::ssize(counts.cores)) {
      count.by_core_type.resize(counts.cores.size());
      count.by_core_type[static_cast<std::size_t>(*type)] = amount;
    }
  }

  // When the monitor saw the process go; failing that, the last thing that either wrote.
  void find_last_sign_of_life() {
    last_sign_ = stream_->latest();
    const Stream* monitor = recording_->monitor_of(*stream_);
    if (monitor == nullptr || stream_->closed()) return;
    std::optional<Nanos> gone;
    for_each_row(*monitor, tables::process_ends(), [&](const Row& row) {
      if (gone || row.integer("pid") != stream_->writer().process.pid || row.time() < last_sign_) return;
      gone = row.time();
      last_peak_ = row.number("peak_memory_bytes");
    });
    last_sign_ = std::max(last_sign_, gone.value_or(monitor->latest()));
  }

  void finish(Lap& lap) {
    constexpr Nanos kFresh = 250 * kMillisecond;
    const bool live = recording_->is_live(*stream_);
    // The process has just written down how far it is.
    if (live && lap.status && last_sign_ - lap.end < kFresh) return;
    if (!live && (stream_->closed() || stream_->has_gaps())) {
      lap.status.reset();
      lap.measures = {};
      return;
    }
    if (!end_status_) end_status_ = live ? lap_status::kRunning : status_of_open_laps(*recording_, *stream_);
    lap.status = end_status_;
    lap.end = std::max(lap.start, last_sign_);
    const OptionalDouble peak = std::max(lap.measures[Measure::kPeakMemory], last_peak_);
    lap.measures = {};
    lap.measures.estimate(Measure::kWall, to_seconds(lap.end - lap.start));
    lap.measures.estimate(Measure::kPeakMemory, peak);
    // A host's samples are of all its ranks.
    if (samples_ != nullptr && lap.main && !lap.rank) samples_->add_stand_ins(lap.start, lap.end, lap.measures);
    // The samples also hold the client that drives a joined kernel.
    if (last_peak_ && stream_->writer().role == role::kProcess) lap.measures.estimate(Measure::kPeakMemory, peak);
  }

  const Recording* recording_;
  const Stream* stream_;
  HostSamples* samples_;
  std::vector<Lap>* laps_;
  std::size_t first_;
  LapIndex by_id_;
  std::vector<Queue> queues_;
  std::multimap<std::size_t, std::pair<std::string, Queue>> queues_by_gpu_;  // by the lap's index
  InternedText region_{lap_kind::kRegion};
  Nanos last_sign_ = 0;
  OptionalDouble last_peak_;
  std::optional<std::string_view> end_status_;
};

// In place, by following the cycles of the permutation.
void sort_by_start(std::vector<Lap>& laps) {
  if (!std::ranges::is_sorted(laps, {}, &Lap::start_s)) {
    std::vector<std::uint32_t> order(laps.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::size_t index) { return laps[index].start_s; });
    std::vector<std::uint32_t> position(laps.size());
    for (std::uint32_t index = 0; index < order.size(); ++index) position[order[index]] = index;
    for (Lap& lap : laps) {
      if (lap.parent) lap.parent = position[*lap.parent];
    }
    for (std::size_t index = 0; index < laps.size(); ++index) {
      for (std::size_t target = position[index]; target != index; target = position[index]) {
        std::swap(laps[index], laps[target]);
        std::swap(position[index], position[target]);
      }
    }
  }
  for (std::size_t index = 0; index < laps.size(); ++index) {
    if (laps[index].parent >= index) laps[index].parent.reset();
  }
}

// A worker's outermost laps lie in the cell or region of the main program that was open all the while. A rank with a
// supervisor is the main program to its own workers, and to no other rank.
void nest_workers_laps(std::vector<Lap>& laps) {
  std::map<std::optional<std::int64_t>, std::size_t> latest_main;
  for (std::size_t index = 0; index < laps.size(); ++index) {
    Lap& lap = laps[index];
    if (lap.is_whole()) continue;
    if (lap.main) latest_main[lap.rank] = index;
    if (lap.main || lap.parent) continue;
    auto outer = latest_main.find(lap.rank);
    if (outer == latest_main.end()) outer = latest_main.find(std::nullopt);
    if (outer != latest_main.end()) lap.parent = outer->second;
    // The end of a lap that ended with its process is known only to the next sample.
    const bool is_cut_off = !lap.ended && lap.status && lap.status != lap_status::kRunning;
    const double needed = is_cut_off || lap.status == lap_status::kDied ? lap.start_s : lap.end_s();
    while (lap.parent && laps[*lap.parent].end_s() < needed) lap.parent = laps[*lap.parent].parent;
  }
}

}  // namespace

HostSamples* Hosts::of(const Stream& stream) {
  const Stream* monitor = recording_->monitor_of(stream);
  // One host after the other, so that a large job takes the memory of one.
  if (const Stream* before = std::exchange(last_used_, monitor); before != nullptr && before != monitor)
    before->release_pages();
  return monitor != nullptr ? &by_monitor_.try_emplace(monitor, *monitor).first->second : nullptr;
}

std::vector<Lap> read_laps(const Recording& recording, Hosts& hosts, LapSelection selection) {
  std::vector<Lap> laps;
  if (selection == LapSelection::kAll) {
    // Growing would hold them twice. The margin is for ends whose beginnings are lost.
    constexpr std::int64_t kMargin = 1024;
    std::int64_t count = kMargin;
    for (const auto& stream : recording.streams()) count += std::min(stream->laps_begun(), stream->size());
    laps.reserve(static_cast<std::size_t>(count));
  }
  for (const auto& stream : recording.streams()) {
    if (stream->writer().role == role::kMonitor) continue;
    StreamLaps(recording, *stream, hosts.of(*stream), laps).read(selection);
  }
  sort_by_start(laps);
  nest_workers_laps(laps);
  take_off_pauses(recording, hosts, laps);
  return laps;
}

}  // namespace laptime::inline store
