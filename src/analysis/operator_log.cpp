#include "analysis/operator_log.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

#include "recording/rows.h"
#include "recording/tables.h"

namespace laptime {
namespace {

constexpr double kCounterScale = 1e-3;
constexpr Nanos kLongestSpan = Nanos{1} << 56;
constexpr std::size_t kRowsPerBlock = 8192;

// Decodes whole columns, since these tables are long. A column that is missing is null.
template <std::size_t Columns>
void for_each_long_row(const Stream& stream, const Schema& table, const auto& visit) {
  std::vector<Nanos> times;
  std::array<std::vector<std::int64_t>, Columns> columns;
  for (const Block& block : stream.blocks(table.table)) {
    block.read_times(times);
    for (std::size_t column = 0; column < Columns; ++column) {
      const auto stored = block.schema->find(table.columns.at(column).name);
      stored ? block.read_integers(*stored, columns[column]) : columns[column].assign(block.rows, kNull);
    }
    for (std::size_t row = 0; row < block.rows; ++row) {
      std::array<std::int64_t, Columns> values{};
      for (std::size_t column = 0; column < Columns; ++column) values[column] = columns[column][row];
      visit(times[row], values);
    }
  }
}

template <typename Kind>
bool is_known(std::int64_t kind, Kind last) {
  return kind >= 0 && kind <= static_cast<std::int64_t>(last);
}

Pass pass_of(std::int64_t stored) {
  return is_known(stored, Pass::kUnknown) ? static_cast<Pass>(stored) : Pass::kUnknown;
}

void add_long_row(Writer& writer, BlockBuilder& table, Nanos time, std::initializer_list<Value> values) {
  table.add_row(time, values);
  if (table.rows() == kRowsPerBlock) writer.flush();
}

}  // namespace

TextId TextPool::add(std::string_view text) {
  if (const auto known = ids_.find(text); known != ids_.end()) return known->second;
  const auto id = static_cast<TextId>(texts_.size());
  ids_[texts_.emplace_back(text)] = id;
  return id;
}

void OperatorLog::sort() {
  // Of two spans over the same time, the step holds the layer, which holds the operator, which holds the launch.
  constexpr std::array kOuterFirst{3, 1, 2, 4, 0};
  const auto span_order = [&](const HostSpan& span) {
    return std::tuple(span.thread, span.start, -span.length, kOuterFirst[static_cast<std::size_t>(span.kind)]);
  };
  const auto work_order = [](const DeviceWork& one) { return std::pair(one.device, one.start); };
  if (!std::ranges::is_sorted(spans, {}, span_order)) std::ranges::stable_sort(spans, {}, span_order);
  if (!std::ranges::is_sorted(work, {}, work_order)) std::ranges::stable_sort(work, {}, work_order);
}

bool has_operator_log(const Stream& stream) {
  return !stream.blocks(tables::host_spans().table).empty() || !stream.blocks(tables::device_work().table).empty();
}

OperatorLog read_operator_log(const Stream& stream) {
  OperatorLog log;
  std::unordered_map<std::int64_t, TextId> ids;
  for_each_row(stream, tables::texts(), [&](const Row& row) {
    ids[row.integer("id").value_or(0)] = log.texts.add(row.text("text").value_or(""));
  });
  const auto text = [&](std::int64_t stored) {
    const auto found = ids.find(stored);
    return found != ids.end() ? found->second : 0;
  };
  const auto length_of = [](std::int64_t stored) { return std::clamp<Nanos>(stored, 0, kLongestSpan); };
  for_each_row(stream, tables::host_threads(), [&](const Row& row) {
    const auto index = static_cast<std::uint16_t>(row.integer("thread").value_or(0));
    log.threads.resize(std::max<std::size_t>(log.threads.size(), index + 1));
    log.threads[index] = {row.integer("pid").value_or(0), row.integer("id").value_or(0),
                          log.texts.add(row.string("name"))};
  });
  for_each_row(stream, tables::devices(), [&](const Row& row) {
    log.device_names[row.integer("device").value_or(0)] = log.texts.add(row.string("name"));
  });
  for_each_long_row<8>(stream, tables::host_spans(), [&](Nanos start, const auto& values) {
    const auto [length, thread, kind, name, inputs, scope, link, pass] = values;
    if (!is_known(kind, SpanKind::kStep)) return;
    log.spans.push_back({start, length_of(length), link, text(name), text(inputs), text(scope),
                         static_cast<std::uint16_t>(thread), static_cast<SpanKind>(kind), pass_of(pass)});
    if (log.spans.back().thread >= log.threads.size()) log.threads.resize(log.spans.back().thread + 1);
  });
  for_each_long_row<11>(stream, tables::device_work(), [&](Nanos start, const auto& values) {
    const auto [length, device, queue, kind, name, op, scope, collective, link, bytes, pass] = values;
    if (!is_known(kind, WorkKind::kCountedKernel)) return;
    log.work.push_back({start, length_of(length), link, bytes, text(name), text(op), text(scope), text(collective),
                        static_cast<std::int32_t>(queue), static_cast<std::int16_t>(device),
                        static_cast<WorkKind>(kind), pass_of(pass)});
  });
  for_each_long_row<3>(stream, tables::work_counters(), [&](Nanos /*time*/, const auto& values) {
    const auto [link, name, value] = values;
    if (value != kNull) log.counters.push_back({link, text(name), static_cast<double>(value) * kCounterScale});
  });
  log.sort();
  return log;
}

void write_operator_log(const OperatorLog& log, Writer& writer, Nanos now) {
  for (TextId id = 1; id < log.texts.size(); ++id) writer.add_row(tables::texts(), now, {id, log.texts[id]});
  for (std::size_t index = 0; const auto& [pid, id, name] : log.threads)
    writer.add_row(tables::host_threads(), now, {index++, pid, id, log.texts[name]});
  for (const auto& [device, name] : log.device_names) writer.add_row(tables::devices(), now, {device, log.texts[name]});
  BlockBuilder& spans = writer.add_table(tables::host_spans());
  for (const HostSpan& span : log.spans) {
    add_long_row(writer, spans, span.start,
                 {span.length, span.thread, static_cast<int>(span.kind), span.name, span.inputs, span.scope, span.link,
                  static_cast<int>(span.pass)});
  }
  BlockBuilder& work = writer.add_table(tables::device_work());
  for (const DeviceWork& one : log.work) {
    add_long_row(writer, work, one.start,
                 {one.length, one.device, one.stream, static_cast<int>(one.kind), one.name, one.operator_name,
                  one.scope, one.collective, one.link, one.bytes, static_cast<int>(one.pass)});
  }
  for (const auto& [link, name, value] : log.counters) {
    const double stored = value / kCounterScale;
    writer.add_row(tables::work_counters(), now, {link, name, std::abs(stored) < 9e18 ? std::llround(stored) : kNull});
  }
}

}  // namespace laptime
