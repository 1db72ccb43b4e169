#include "analysis/laps/summary.h"

#include <algorithm>
#include <set>

#include "analysis/ranks/job_total.h"
#include "format/rows.h"
#include "format/tables.h"
#include "store/pauses.h"

namespace laptime::inline analysis::inline laps {
namespace {

void read_start(const Stream& stream, Summary& summary) {
  for_each_row(stream, tables::start(), [&](const Row& row) {
    summary.header.title = row.string("title");
    summary.header.host = stream.writer().process.host;
    summary.header.imported = stream.writer().process.pid == 0;
    summary.header.interval_s = row.number("interval_ns", 1e-9);
  });
  summary.exit = exit_in(stream);
}

void read_limits(const Stream& stream, Summary& summary) {
  for_each_row(stream, tables::limits(), [&](const Row& row) {
    summary.cpus = row.number("millicpus", 1e-3);
    summary.cpus_source = row.string("cpus_source");
    summary.memory_limit_bytes = row.number("memory_bytes");
    summary.memory_source = row.string("memory_source");
  });
  summary.job_cpus = summary.cpus;
  summary.job_memory_limit_bytes = summary.memory_limit_bytes;
}

// Once each, however many ranks or hosts have them.
void read_notes(const Recording& recording, Summary& summary) {
  std::set<std::string> seen;
  for (const auto& stream : recording.streams()) {
    for_each_row(*stream, tables::notes(), [&](const Row& row) {
      if (seen.insert(row.string("detail")).second)
        summary.notes.push_back({row.string("topic"), row.string("detail"), row.string("remedy"), row.flag("fault")});
    });
  }
}

void read_hosts(const Recording& recording, Hosts& hosts, Summary& summary) {
  const Stream* first = recording.owners_monitor();
  std::set<std::string_view> names;
  std::map<std::pair<std::string, std::string>, std::size_t> gpus;
  for (const auto& stream : recording.streams()) {
    names.insert(stream->writer().process.host);
    if (first == nullptr || stream.get() == first || stream.get() == recording.owner()) read_limits(*stream, summary);
    if (stream->writer().role != role::kMonitor) continue;
    const HostSamples& samples = *hosts.of(*stream);
    for (const RecordedGpu& gpu : samples.gpus()) {
      const auto [entry, is_new] =
          gpus.try_emplace({gpu.host, gpu.id.empty() ? std::to_string(gpu.index) : gpu.id}, summary.gpus.size());
      if (is_new) summary.gpus.push_back(gpu);
      summary.gpus[entry->second].was_held |= gpu.was_held;
    }
    for (const std::string& source : samples.energy_sources()) {
      if (std::ranges::count(summary.energy_sources, source) == 0) summary.energy_sources.push_back(source);
    }
  }
  names.erase("");
  summary.hosts = std::ssize(names);
}

void read_total(Summary& summary) {
  auto whole = std::ranges::find_if(
      summary.laps, [](const Lap& lap) { return lap.is_whole() && lap.stream->writer().role == role::kOwner; });
  if (whole == summary.laps.end()) whole = std::ranges::find_if(summary.laps, &Lap::is_whole);
  if (whole == summary.laps.end()) return;
  summary.total = whole->measures;
  summary.status = whole->status;
  if (!whole->status && !whole->ended) return;
  // A lap inside may know of a peak that the samples missed.
  for (const Lap& lap : summary.laps) {
    const OptionalDouble peak = lap.measures[Measure::kPeakMemory];
    if (peak > summary.total[Measure::kPeakMemory]) summary.total.estimate(Measure::kPeakMemory, peak);
    const OptionalDouble tensors = lap.measures[Measure::kGpuPeakTensors];
    if (tensors > summary.total[Measure::kGpuPeakTensors]) summary.total.estimate(Measure::kGpuPeakTensors, tensors);
  }
  whole->measures = summary.total;
}

void read_memory_use(const Stream& monitor, Summary& summary) {
  const OptionalDouble peak = summary.hosts > 1 ? std::nullopt : summary.total[Measure::kPeakMemory];
  summary.memory = MemorySamples(monitor).between(monitor.writer().monotonic_anchor - 1, monitor.latest(), peak);
}

void note_unknown_counters(Summary& summary) {
  for (const Lap& lap : summary.laps) {
    for (const auto& [reason, remedy] : obstacles_in(lap.measures.counts())) {
      if (std::ranges::count(summary.notes, reason, &RecordedNote::detail) == 0)
        summary.notes.push_back({"counters", reason, remedy});
    }
  }
}

void remove_total_laps(std::vector<Lap>& laps) {
  std::vector<std::size_t> removed;
  for (std::size_t index = 0; index < laps.size(); ++index) {
    Lap& lap = laps[index];
    if (lap.kind == lap_kind::kTotal) removed.push_back(index);
    if (!lap.parent) continue;
    const auto before = std::ranges::lower_bound(removed, *lap.parent);
    const bool is_removed = before != removed.end() && *before == *lap.parent;
    lap.parent = is_removed ? std::nullopt : std::optional(*lap.parent - (before - removed.begin()));
  }
  std::erase_if(laps, [](const Lap& lap) { return lap.kind == lap_kind::kTotal; });
}

}  // namespace

Summary summarize(const Recording& recording, LapSelection selection) {
  Summary summary{
      .header = {.path = recording.path(), .started_wall = recording.started_wall(), .live = recording.is_live()},
      .lost = recording.lost()};
  const Stream* monitor = recording.owners_monitor();
  const bool has_memory_use = monitor != nullptr && selection == LapSelection::kAll;
  if (has_memory_use) MemorySamples::index(*monitor);
  Hosts hosts(recording);
  if (recording.owner() != nullptr) read_start(*recording.owner(), summary);
  read_notes(recording, summary);
  read_hosts(recording, hosts, summary);
  summary.laps = read_laps(recording, hosts, selection);
  summary.job = read_job(recording, summary.laps, hosts);
  recording.owners().size() > 1 ? sum_up_job(recording, hosts, summary) : read_total(summary);
  count_losses(summary.job, summary.header.imported, summary.lost);
  excuse_orderly_ends(recording, summary.lost);
  if (has_memory_use) read_memory_use(*monitor, summary);
  summary.death = find_death(recording, summary.laps, hosts, summary.memory_limit_bytes);
  summary.paused_s = to_seconds(paused_within(recording, {}));
  note_unknown_counters(summary);
  remove_total_laps(summary.laps);
  return summary;
}

}  // namespace laptime::inline analysis::inline laps
