#include "analysis/stacks/present.h"

#include "analysis/stacks/stack_groups.h"
#include "analysis/stacks/waits.h"
#include "format/gpu_columns.h"
#include "table/table_builder.h"

namespace laptime::inline analysis::inline stacks {
namespace {

OptionalDouble newest_level(Series series, Nanos now) {
  const auto point = series.at_or_before(now);
  return point ? OptionalDouble(point->value) : std::nullopt;
}

OptionalDouble newest_rate(Series series, Nanos now) {
  const auto last = series.at_or_before(now);
  auto first = last ? series.at_or_before(last->time - (2 * kSecond)) : std::nullopt;
  if (last && !first) first = series.after(last->time - (2 * kSecond));
  if (!first || !last || first->time >= last->time) return std::nullopt;
  return (last->value - first->value) / to_seconds(last->time - first->time);
}

void add_to(OptionalDouble& sum, OptionalDouble value) {
  if (value) sum = sum.value_or(0) + *value;
}

}  // namespace

Window recent_window(const Recording& recording) {
  Nanos now = 0;
  for (const auto& stream : recording.streams()) now = std::max(now, recording.since_start(*stream, stream->latest()));
  return {std::max<Nanos>(now - (10 * kSecond), 0), now};
}

Table present_hosts(const Recording& recording, const Summary& summary) {
  struct Host {
    std::string_view name;
    OptionalDouble cores, memory, read, written, gpu_busy, gpu_memory, age_s;
  };
  std::vector<Host> hosts;
  const Nanos newest = recent_window(recording).to;
  for (const auto& stream : recording.streams()) {
    if (stream->writer().role != role::kMonitor) continue;
    const std::string& name = stream->writer().process.host;
    // A host may have a monitor for each set of GPUs.
    const auto known = std::ranges::find(hosts, name, &Host::name);
    Host& host = known != hosts.end() ? *known : hosts.emplace_back(Host{name});
    const Nanos now = stream->latest();
    add_to(host.cores, newest_rate({*stream, "cpu_cores"}, now));
    add_to(host.memory, newest_level({*stream, "memory_bytes"}, now));
    add_to(host.read, newest_rate({*stream, "read_bytes_per_s"}, now));
    add_to(host.written, newest_rate({*stream, "write_bytes_per_s"}, now));
    host.gpu_busy = std::max(host.gpu_busy, newest_rate({*stream, "held_gpus_busy"}, now));
    for (const RecordedGpu& gpu : summary.gpus) {
      if (gpu.host == name && newest_level({*stream, gpu_column(gpu.index, "held")}, now) > 0)
        add_to(host.gpu_memory, newest_level({*stream, gpu_column(gpu.index, "memory_bytes")}, now));
    }
    host.age_s = std::max<OptionalDouble>(host.age_s, to_seconds(newest - recording.since_start(*stream, now)));
  }
  return TableBuilder(hosts)
      .add("host", &Host::name)
      .add("cpu_cores", &Host::cores)
      .add("memory_bytes", &Host::memory)
      .add("read_bytes_per_s", &Host::read)
      .add("write_bytes_per_s", &Host::written)
      .add("gpu_busy_share", &Host::gpu_busy)
      .add("gpu_memory_bytes", &Host::gpu_memory)
      .add("behind_s", &Host::age_s)
      .build();
}

Table present_ranks(const Summary& summary, const StackSnapshot& snapshot) {
  struct Present {
    const Rank* rank = nullptr;
    const SnapshotThread* thread = nullptr;
  };
  std::vector<Present> ranks;
  std::set<const Rank*> listed;
  for (const StackGroup& group : group_stacks(snapshot)) {
    for (const auto& [process, thread] : group.members) {
      const Rank* rank = summary.job.find(process->rank);
      if (rank != nullptr && thread == process->main_thread() && listed.insert(rank).second)
        ranks.push_back({rank, thread});
    }
  }
  for (const Rank& rank : summary.job.ranks) {
    if (!listed.contains(&rank)) ranks.push_back({&rank});
  }
  using Row = const Present&;
  const auto figure = [](RankColumn column, auto* newest) {
    return [=](Row row) -> OptionalDouble {
      const Incarnation& last = row.rank->last();
      if (!last.slot || last.status != lap_status::kRunning) return std::nullopt;
      return newest({*last.stream, rank_column(*last.slot, column).name, tables::kRankSamples}, last.stream->latest());
    };
  };
  return TableBuilder(ranks)
      .add("rank", [](Row row) { return row.rank->number; })
      .add("host", [](Row row) { return row.rank->host(); })
      .add("status", [](Row row) { return row.rank->last().status; })
      .add("cpu_cores", figure(RankColumn::kCpu, newest_rate))
      .add("memory_bytes", figure(RankColumn::kMemory, newest_level))
      .add("place",
           [](Row row) {
             return row.thread != nullptr ? std::optional(describe_place(own_frames(*row.thread))) : std::nullopt;
           })
      .add("still_s", [](Row row) { return row.thread != nullptr ? row.thread->still_s : std::nullopt; })
      .build();
}

}  // namespace laptime::inline analysis::inline stacks
