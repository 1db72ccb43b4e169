#include "format/tables.h"

#include <array>

#include "base/made_once.h"

namespace laptime::inline format::tables {
namespace {

Column text(const char* name) { return {name, ColumnType::kText}; }

}  // namespace

const Schema& start() {
  return made_once([] { return Schema{"start", {text("title"), {"interval_ns"}}}; });
}

const Schema& exit() {
  return made_once([] { return Schema{"exit", {{"code"}, {"signal"}}}; });
}

const Schema& limits() {
  return made_once(
      [] { return Schema{"limits", {{"millicpus"}, text("cpus_source"), {"memory_bytes"}, text("memory_source")}}; });
}

const Schema& lap_begins() {
  return made_once([] {
    return Schema{"lap_begins", {{"id"}, {"parent"}, {"thread"}, {"main"}, text("kind"), text("name"), text("source")}};
  });
}

const Schema& region_begins() {
  return made_once([] {
    Schema schema = lap_begins();
    schema.columns.push_back({"may_suspend"});
    return schema;
  });
}

const Schema& lap_ends() {
  return made_once([] {
    return Schema{"lap_ends",
                  {{"id"},
                   text("status"),
                   {"wall_ns"},
                   {"cpu_ns"},
                   {"peak_memory_bytes"},
                   {"peak_is_estimate"},
                   {"read_bytes"},
                   {"write_bytes"},
                   {"storage_read_bytes"},
                   {"storage_write_bytes"}}};
  });
}

const Schema& estimated_lap_ends() {
  return made_once([] {
    Schema schema = lap_ends();
    schema.columns.push_back({"usage_is_estimate"});
    return schema;
  });
}

const Schema& sampled_lap_ends() {
  return made_once([] {
    return Schema{
        "lap_ends",
        {{"id"}, {"wall_ns"}, {"cpu_ns"}, {"peak_memory_bytes"}, {"read_bytes"}, {"write_bytes"}, {"from_samples"}}};
  });
}

const Schema& monitored_lap_ends() {
  return made_once([] { return Schema{"lap_ends", {{"id"}, text("status"), {"wall_ns"}, {"only_monitored"}}}; });
}

const Schema& lap_counters() {
  return made_once([] {
    return Schema{"lap_counters",
                  {{"id"},
                   text("name"),
                   {"value"},
                   {"in_millionths"},
                   {"per"},
                   {"is_estimate"},
                   {"core_type"},
                   text("reason"),
                   text("remedy")}};
  });
}

const Schema& lap_cores() {
  return made_once(
      [] { return Schema{"lap_cores", {{"id"}, text("name"), text("cpus"), {"cpu_ns"}, {"instructions"}}}; });
}

const Schema& lap_gpu_work() {
  return made_once([] {
    return Schema{"lap_gpu_work", {{"id"}, {"peak_tensor_bytes"}, {"backlog_ns"}, {"done_ns"}, {"is_pending"}}};
  });
}

const Schema& lap_gpu_queues() {
  return made_once([] { return Schema{"lap_gpu_queues", {{"id"}, text("gpu"), {"backlog_ns"}, {"done_ns"}}}; });
}

const Schema& metrics() {
  return made_once([] { return Schema{"metrics", {text("column"), text("title"), text("unit"), text("place")}}; });
}

const Schema& traces() {
  return made_once([] { return Schema{"traces", {{"trace"}, text("filter"), {"call_cost_ps"}, {"slows_all_code"}}}; });
}

const Schema& tracks() {
  return made_once(
      [] { return Schema{"tracks", {{"track"}, {"trace"}, {"pid"}, {"thread"}, {"rank"}, text("name")}}; });
}

const Schema& functions() {
  return made_once(
      [] { return Schema{"functions", {{"function"}, text("name"), text("module"), text("file"), {"line"}}}; });
}

const Schema& sources() {
  return made_once([] { return Schema{"sources", {text("file"), text("cell"), text("code")}}; });
}

const Schema& calls() {
  return made_once([] { return Schema{"calls", {{"track"}, {"block"}, {"function"}}}; });
}

const Schema& texts() {
  return made_once([] { return Schema{"texts", {{"id"}, text("text")}}; });
}

const Schema& host_threads() {
  return made_once([] { return Schema{"host_threads", {{"thread"}, {"pid"}, {"id"}, text("name")}}; });
}

const Schema& host_spans() {
  return made_once([] {
    return Schema{"host_spans",
                  {{"length_ns"}, {"thread"}, {"kind"}, {"name"}, {"inputs"}, {"scope"}, {"link"}, {"pass"}}};
  });
}

const Schema& span_counters() {
  return made_once([] { return Schema{"span_counters", {{"thread"}, {"name"}, {"value"}, {"per"}, {"is_estimate"}}}; });
}

const Schema& devices() {
  return made_once([] { return Schema{"devices", {{"device"}, text("name")}}; });
}

const Schema& device_work() {
  return made_once([] {
    return Schema{"device_work",
                  {{"length_ns"},
                   {"device"},
                   {"stream"},
                   {"kind"},
                   {"name"},
                   {"operator"},
                   {"scope"},
                   {"collective"},
                   {"link"},
                   {"bytes"},
                   {"pass"}}};
  });
}

const Schema& work_counters() {
  return made_once([] { return Schema{"work_counters", {{"link"}, {"name"}, {"thousandths"}}}; });
}

const Schema& profiles() {
  return made_once([] { return Schema{"profiles", {{"profile"}, text("source"), {"rate_hz"}}}; });
}

const Schema& profile_ends() {
  return made_once([] { return Schema{"profile_ends", {{"unsampled_ns"}, {"overhead_ns"}}}; });
}

const Schema& profile_totals() {
  return made_once([] { return Schema{"profile_totals", {{"cpu_ns"}, {"of_command"}}}; });
}

const Schema& stack_frames() {
  return made_once(
      [] { return Schema{"stack_frames", {{"id"}, {"parent"}, {"function"}, {"file"}, {"line"}, {"users"}}}; });
}

const Schema& stack_samples() {
  return made_once([] {
    return Schema{"stack_samples",
                  {{"weight_ns"},
                   {"thread"},
                   {"state"},
                   {"stack"},
                   {"symbol"},
                   {"library"},
                   {"scope"},
                   {"callers"},
                   {"build_id"},
                   {"offset"}}};
  });
}

const Schema& garbage_collections() {
  return made_once([] { return Schema{"garbage_collections", {{"length_ns"}, {"generation"}, {"thread"}}}; });
}

const Schema& process_ends() {
  return made_once([] { return Schema{"process_ends", {{"pid"}, {"peak_memory_bytes"}}}; });
}

const Schema& rank_begins() {
  return made_once([] {
    return Schema{"rank_begins",
                  {{"id"},
                   {"slot"},
                   {"pid"},
                   text("launcher"),
                   text("job"),
                   {"rank"},
                   {"size"},
                   {"attempt"},
                   text("worker"),
                   {"inside"}}};
  });
}

const Schema& rank_ends() {
  return made_once([] {
    return Schema{"rank_ends",
                  {{"id"},
                   {"ended"},
                   {"code"},
                   {"signal"},
                   {"cpu_ns"},
                   {"peak_memory_bytes"},
                   {"read_bytes"},
                   {"write_bytes"},
                   {"storage_read_bytes"},
                   {"storage_write_bytes"},
                   {"has_only_gloo"}}};
  });
}

const Schema& job_size() {
  return made_once([] { return Schema{"job_size", {{"ranks"}}}; });
}

const Schema& tasks() {
  return made_once(
      [] { return Schema{"tasks", {{"length_ns"}, {"pid"}, text("name"), {"failed"}, {"caused_ns"}, text("place")}}; });
}

const Schema& round_trips() {
  return made_once([] { return Schema{"round_trips", {{"length_ns"}, {"their_ns"}, text("place")}}; });
}

const Schema& gpus() {
  return made_once([] {
    return Schema{
        "gpus",
        {{"index"}, text("vendor"), text("name"), text("id"), {"memory_bytes"}, {"power_limit_mw"}, {"includes_cpu"}}};
  });
}

const Schema& gpu_users() {
  return made_once([] { return Schema{"gpu_users", {{"pid"}, {"gpu"}}}; });
}

const Schema& benchmarks() {
  return made_once([] { return Schema{"benchmarks", {text("result")}}; });
}

const Schema& notes() {
  return made_once([] { return Schema{"notes", {text("topic"), text("detail"), text("remedy"), {"fault"}}}; });
}

const Schema& dropped() {
  return made_once([] { return Schema{"dropped", {text("what"), {"count"}}}; });
}

const Schema& files() {
  return made_once([] { return Schema{"files", {text("name"), {"bytes"}}}; });
}

const Schema& closed() {
  return made_once([] { return Schema{"closed", {}}; });
}

}  // namespace laptime::inline format::tables

namespace laptime::inline format {

Column rank_column(std::size_t slot, RankColumn column) {
  const std::array<Column, kRankColumns> columns{{{"cpu_cores", ColumnType::kRate, 1e-6},
                                                  {"memory_bytes", ColumnType::kInteger, 1024},
                                                  {"running", ColumnType::kRate, 1e-6},
                                                  {"waiting_looks_per_s", ColumnType::kRate},
                                                  {"blocked_looks_per_s", ColumnType::kRate}}};
  Column result = columns[static_cast<std::size_t>(column)];
  result.name = "slot" + std::to_string(slot) + "_" + result.name;
  return result;
}

Schema rank_samples_schema(std::size_t slots) {
  Schema schema{std::string(tables::kRankSamples)};
  for (std::size_t index = 0; index < slots * kRankColumns; ++index)
    schema.columns.push_back(rank_column(index / kRankColumns, static_cast<RankColumn>(index % kRankColumns)));
  return schema;
}

}  // namespace laptime::inline format
