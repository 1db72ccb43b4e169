#include "analysis/summary.h"

#include <algorithm>

#include "recording/rows.h"
#include "recording/tables.h"

namespace laptime {
namespace {

void read_facts(const Stream& stream, Summary& summary) {
  for_each_row(stream, tables::start(), [&](const Row& row) {
    summary.header.title = row.string("title");
    summary.header.host = stream.writer().process.host;
    summary.header.imported = stream.writer().process.pid == 0;
    summary.header.interval_s = row.number("interval_ns", 1e-9);
  });
  for_each_row(stream, tables::exit(), [&](const Row& row) {
    summary.exit_code = row.integer("code");
    summary.exit_signal = row.integer("signal");
  });
  for_each_row(stream, tables::limits(), [&](const Row& row) {
    summary.cpus = row.number("millicpus", 1e-3);
    summary.cpus_source = row.string("cpus_source");
    summary.memory_limit_bytes = row.number("memory_bytes");
    summary.memory_source = row.string("memory_source");
  });
  for_each_row(stream, tables::notes(), [&](const Row& row) {
    summary.notes.push_back({row.string("topic"), row.string("detail"), row.string("remedy"), row.flag("fault")});
  });
}

void read_total(Summary& summary) {
  const auto whole = std::ranges::find_if(
      summary.laps, [](const Lap& lap) { return lap.kind == lap_kind::kCommand || lap.kind == lap_kind::kTotal; });
  if (whole == summary.laps.end()) return;
  summary.total = whole->measures;
  summary.status = whole->status;
  if (!whole->status && !whole->ended) return;
  // A lap inside may know of a peak that the samples missed.
  for (const Lap& lap : summary.laps) {
    const Figure peak = lap.measures[Measure::kPeakMemory];
    if (peak > summary.total[Measure::kPeakMemory]) summary.total.estimate(Measure::kPeakMemory, peak);
  }
  whole->measures = summary.total;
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
  std::vector<std::optional<std::size_t>> position(laps.size());
  std::size_t kept = 0;
  for (std::size_t index = 0; index < laps.size(); ++index) {
    Lap lap = laps[index];
    if (lap.kind == lap_kind::kTotal) continue;
    if (lap.parent) lap.parent = position[*lap.parent];
    position[index] = kept;
    laps[kept++] = lap;
  }
  laps.resize(kept);
}

}  // namespace

Summary summarize(const Recording& recording) {
  Summary summary{
      .header = {.path = recording.path(), .started_wall = recording.started_wall(), .live = recording.is_live()},
      .lost = recording.lost()};
  Hosts hosts(recording);
  for (const auto& stream : recording.streams()) {
    read_facts(*stream, summary);
    if (stream->writer().role != role::kMonitor) continue;
    const HostSamples& samples = *hosts.of(*stream);
    summary.gpus.insert(summary.gpus.end(), samples.gpus().begin(), samples.gpus().end());
    summary.energy_sources = samples.energy_sources();
  }
  summary.laps = read_laps(recording, hosts);
  read_total(summary);
  summary.death = find_death(summary.laps, hosts, summary.memory_limit_bytes);
  std::ranges::copy_if(summary.laps, std::back_inserter(summary.ranks),
                       [](const Lap& lap) { return lap.kind == lap_kind::kTotal && lap.stream->writer().rank; });
  std::ranges::stable_sort(summary.ranks, {}, [](const Lap& lap) { return lap.stream->writer().rank; });
  note_unknown_counters(summary);
  remove_total_laps(summary.laps);
  return summary;
}

}  // namespace laptime
