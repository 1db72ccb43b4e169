#include "recording/tables.h"

#include <array>

namespace laptime::tables {
namespace {

Column text(const char* name) { return {name, ColumnType::kText}; }

// Never destroyed: laps may end while the process exits.
const Schema& keep(Schema schema) { return *new Schema(std::move(schema)); }

}  // namespace

const Schema& start() {
  static const Schema& schema = keep({"start", {text("title"), {"interval_ns"}}});
  return schema;
}

const Schema& exit() {
  static const Schema& schema = keep({"exit", {{"code"}, {"signal"}}});
  return schema;
}

const Schema& limits() {
  static const Schema& schema =
      keep({"limits", {{"millicpus"}, text("cpus_source"), {"memory_bytes"}, text("memory_source")}});
  return schema;
}

const Schema& lap_begins() {
  static const Schema& schema =
      keep({"lap_begins", {{"id"}, {"parent"}, {"thread"}, {"main"}, text("kind"), text("name"), text("source")}});
  return schema;
}

const Schema& lap_ends() {
  static const Schema& schema = keep({"lap_ends",
                                      {{"id"},
                                       text("status"),
                                       {"wall_ns"},
                                       {"cpu_ns"},
                                       {"peak_memory_bytes"},
                                       {"peak_is_estimate"},
                                       {"read_bytes"},
                                       {"write_bytes"},
                                       {"storage_read_bytes"},
                                       {"storage_write_bytes"}}});
  return schema;
}

const Schema& sampled_lap_ends() {
  static const Schema& schema = keep(
      {"lap_ends",
       {{"id"}, {"wall_ns"}, {"cpu_ns"}, {"peak_memory_bytes"}, {"read_bytes"}, {"write_bytes"}, {"from_samples"}}});
  return schema;
}

const Schema& lap_counters() {
  static const Schema& schema = keep({"lap_counters",
                                      {{"id"},
                                       text("name"),
                                       {"value"},
                                       {"in_millionths"},
                                       {"per"},
                                       {"is_estimate"},
                                       {"core_type"},
                                       text("reason"),
                                       text("remedy")}});
  return schema;
}

const Schema& lap_cores() {
  static const Schema& schema = keep({"lap_cores", {{"id"}, text("name"), text("cpus"), {"cpu_ns"}, {"instructions"}}});
  return schema;
}

const Schema& metrics() {
  static const Schema& schema = keep({"metrics", {text("column"), text("title"), text("unit"), text("place")}});
  return schema;
}

const Schema& traces() {
  static const Schema& schema = keep({"traces", {{"trace"}, text("filter"), {"call_cost_ps"}, {"slows_all_code"}}});
  return schema;
}

const Schema& tracks() {
  static const Schema& schema = keep({"tracks", {{"track"}, {"trace"}, {"pid"}, {"thread"}, {"rank"}, text("name")}});
  return schema;
}

const Schema& functions() {
  static const Schema& schema =
      keep({"functions", {{"function"}, text("name"), text("module"), text("file"), {"line"}}});
  return schema;
}

const Schema& sources() {
  static const Schema& schema = keep({"sources", {text("file"), text("cell"), text("code")}});
  return schema;
}

const Schema& calls() {
  static const Schema& schema = keep({"calls", {{"track"}, {"block"}, {"function"}}});
  return schema;
}

const Schema& texts() {
  static const Schema& schema = keep({"texts", {{"id"}, text("text")}});
  return schema;
}

const Schema& host_threads() {
  static const Schema& schema = keep({"host_threads", {{"thread"}, {"pid"}, {"id"}, text("name")}});
  return schema;
}

const Schema& host_spans() {
  static const Schema& schema =
      keep({"host_spans", {{"length_ns"}, {"thread"}, {"kind"}, {"name"}, {"inputs"}, {"scope"}, {"link"}, {"pass"}}});
  return schema;
}

const Schema& span_counters() {
  static const Schema& schema = keep({"span_counters", {{"thread"}, {"name"}, {"value"}, {"per"}, {"is_estimate"}}});
  return schema;
}

const Schema& devices() {
  static const Schema& schema = keep({"devices", {{"device"}, text("name")}});
  return schema;
}

const Schema& device_work() {
  static const Schema& schema = keep({"device_work",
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
                                       {"pass"}}});
  return schema;
}

const Schema& work_counters() {
  static const Schema& schema = keep({"work_counters", {{"link"}, {"name"}, {"thousandths"}}});
  return schema;
}

const Schema& profiles() {
  static const Schema& schema = keep({"profiles", {{"profile"}, text("source"), {"rate_hz"}}});
  return schema;
}

const Schema& profile_ends() {
  static const Schema& schema = keep({"profile_ends", {{"unsampled_ns"}, {"overhead_ns"}}});
  return schema;
}

const Schema& stack_frames() {
  static const Schema& schema =
      keep({"stack_frames", {{"id"}, {"parent"}, {"function"}, {"file"}, {"line"}, {"users"}}});
  return schema;
}

const Schema& stack_samples() {
  static const Schema& schema =
      keep({"stack_samples", {{"weight_ns"}, {"thread"}, {"state"}, {"stack"}, {"symbol"}, {"library"}, {"scope"}}});
  return schema;
}

const Schema& process_ends() {
  static const Schema& schema = keep({"process_ends", {{"pid"}, {"peak_memory_bytes"}}});
  return schema;
}

const Schema& rank_begins() {
  static const Schema& schema = keep({"rank_begins",
                                      {{"id"},
                                       {"slot"},
                                       {"pid"},
                                       text("launcher"),
                                       text("job"),
                                       {"rank"},
                                       {"size"},
                                       {"attempt"},
                                       text("worker"),
                                       {"inside"}}});
  return schema;
}

const Schema& rank_ends() {
  static const Schema& schema = keep({"rank_ends",
                                      {{"id"},
                                       {"ended"},
                                       {"code"},
                                       {"signal"},
                                       {"cpu_ns"},
                                       {"peak_memory_bytes"},
                                       {"read_bytes"},
                                       {"write_bytes"},
                                       {"storage_read_bytes"},
                                       {"storage_write_bytes"}}});
  return schema;
}

const Schema& job_size() {
  static const Schema& schema = keep({"job_size", {{"ranks"}}});
  return schema;
}

const Schema& tasks() {
  static const Schema& schema =
      keep({"tasks", {{"length_ns"}, {"pid"}, text("name"), {"failed"}, {"caused_ns"}, text("place")}});
  return schema;
}

const Schema& round_trips() {
  static const Schema& schema = keep({"round_trips", {{"length_ns"}, {"their_ns"}, text("place")}});
  return schema;
}

const Schema& gpus() {
  static const Schema& schema = keep(
      {"gpus",
       {{"index"}, text("vendor"), text("name"), text("id"), {"memory_bytes"}, {"power_limit_mw"}, {"includes_cpu"}}});
  return schema;
}

const Schema& benchmarks() {
  static const Schema& schema = keep({"benchmarks", {text("result")}});
  return schema;
}

const Schema& notes() {
  static const Schema& schema = keep({"notes", {text("topic"), text("detail"), text("remedy"), {"fault"}}});
  return schema;
}

const Schema& dropped() {
  static const Schema& schema = keep({"dropped", {text("what"), {"count"}}});
  return schema;
}

const Schema& files() {
  static const Schema& schema = keep({"files", {text("name"), {"bytes"}}});
  return schema;
}

const Schema& closed() {
  static const Schema& schema = keep({"closed", {}});
  return schema;
}

}  // namespace laptime::tables

namespace laptime {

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

}  // namespace laptime
