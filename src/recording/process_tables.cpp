#include "recording/process_tables.h"

namespace laptime::tables {

const Schema& process_exits() {
  static const Schema schema{"process_exits", {{"pid"}, {"code"}, {"signal"}}};
  return schema;
}

const Schema& spawned_ranks() {
  static const Schema schema{"spawned_ranks", {{"id"}, {"pid"}, {"parent"}, {"start_ticks"}, {"serves_store"}}};
  return schema;
}

}  // namespace laptime::tables
