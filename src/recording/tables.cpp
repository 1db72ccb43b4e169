#include "recording/tables.h"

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

const Schema& process_ends() {
  static const Schema& schema = keep({"process_ends", {{"pid"}, {"peak_memory_bytes"}}});
  return schema;
}

const Schema& gpus() {
  static const Schema& schema = keep(
      {"gpus",
       {{"index"}, text("vendor"), text("name"), text("id"), {"memory_bytes"}, {"power_limit_mw"}, {"includes_cpu"}}});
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
