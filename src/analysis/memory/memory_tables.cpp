#include "analysis/memory/memory_tables.h"

#include <fmt/format.h>

#include <deque>

#include "analysis/memory/tensor_roles.h"
#include "store/layer_tree.h"
#include "store/profile_reader.h"
#include "table/table_builder.h"

namespace laptime::inline analysis::inline memory {
namespace {

struct AllocationRow {
  const AllocationLog* log = nullptr;
  BlockEvent made;
  std::optional<Nanos> freed;
  double highest_share = 0;
  TensorRole role = TensorRole::kOther;

  const StackFrame* line() const {
    const StackId stack = log->users_line(made.stack);
    return stack != 0 ? &log->code().frames[stack] : nullptr;
  }
};

void add_allocations(const AllocationLog& log, const Sources& sources, std::vector<AllocationRow>& rows) {
  const TensorRoles roles(log, sources);
  const std::size_t first = rows.size();
  log.replay(INT64_MAX, [&](const BlockEvent& event, const LiveBlock& block, double /*share_before*/) {
    if (event.kind == BlockEvent::Kind::kAllocated)
      rows.push_back({.log = &log, .made = event, .role = roles.of(block)});
    AllocationRow& row = rows[first + block.number];
    row.highest_share = std::max(row.highest_share, block.share);
    if (event.kind == BlockEvent::Kind::kFreed) row.freed = event.time;
  });
}

}  // namespace

Table memory_parts_table(const MemoryProfile& memory, bool has_other_framework) {
  Table table;
  const auto add = [&](const std::string& key, bool is_known, double bytes) {
    table.columns.emplace_back(key, Unit::kBytes).append(known_if(is_known, bytes));
  };
  for (std::size_t space = 0; space < kMemorySpaces; ++space) {
    const MemoryPeak& peak = memory.peaks[space];
    add(fmt::format("{}peak_bytes", kSpacePrefixes[space]), peak.is_known, peak.bytes);
    for (std::size_t role = 0; role < kTensorRoles; ++role) {
      const bool is_known = peak.is_known && (role == 0 || memory.has_tensors || !has_other_framework);
      add(fmt::format("{}{}_bytes", kSpacePrefixes[space], kRoleKeys[role]), is_known, peak.parts[role]);
      if (role == 0) continue;
      add(fmt::format("{}highest_{}_bytes", kSpacePrefixes[space], kRoleKeys[role]), is_known,
          peak.highest_parts[role]);
    }
  }
  return table;
}

Table allocations_table(const TraceStore& store) {
  using Row = const AllocationRow&;
  static constexpr std::array kAllocators{"python", "malloc", "mmap", "arrow", "polars", "torch", "found"};
  const Sources sources(*store.recording);
  std::deque<AllocationLog> logs;
  std::vector<AllocationRow> rows;
  for (const Stream* stream : profiled_streams(*store.recording)) {
    if (has_allocations(*stream)) add_allocations(logs.emplace_back(*store.recording, *stream), sources, rows);
  }
  LayerTree layers;
  const auto file_of = [&](Row row) -> std::optional<std::string_view> {
    if (row.line() == nullptr) return std::nullopt;
    const std::string_view file = row.log->code().texts[row.line()->file];
    const Source* source = sources.next(file, row.made.time);
    return source != nullptr ? source->cell.value_or(file) : file;
  };
  return TableBuilder(rows)
      .add("time_s", [](Row row) { return to_seconds(row.made.time); })
      .add("freed_s", [](Row row) { return to_seconds(row.freed); })
      .add("bytes", [](Row row) { return row.made.bytes; })
      .add("resident_bytes",
           [](Row row) { return std::llround(row.highest_share * static_cast<double>(row.made.bytes)); })
      .add("weight_bytes", [](Row row) { return row.made.weight; })
      .add("allocator", [](Row row) { return kAllocators.at(static_cast<std::size_t>(row.made.allocator)); })
      .add("on_gpu", [](Row row) { return row.made.space == MemorySpace::kGpu; })
      .add("role",
           [](Row row) {
             return known_if(row.role != TensorRole::kOther, kRoleKeys.at(static_cast<std::size_t>(row.role)));
           })
      .add("layer",
           [&](Row row) {
             return known_if(row.made.scope != 0, layers.label(layers.of_scope(row.log->code().texts[row.made.scope])));
           })
      .add("file", file_of)
      .add("line", [](Row row) { return row.line() != nullptr ? std::optional(row.line()->line) : std::nullopt; })
      .add("function",
           [](Row row) { return unless_empty(row.log->code().texts[row.log->code().frames[row.made.stack].function]); })
      .add("pid", [](Row row) { return row.log->stream().writer().process.pid; })
      .add("rank", [](Row row) { return row.log->stream().writer().rank; })
      .build();
}

}  // namespace laptime::inline analysis::inline memory
