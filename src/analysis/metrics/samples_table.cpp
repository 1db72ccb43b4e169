#include "analysis/metrics/samples_table.h"

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <set>
#include <unordered_map>
#include <utility>

#include "format/gpu_columns.h"
#include "format/rows.h"
#include "format/step_tables.h"
#include "format/tables.h"

namespace laptime::inline analysis::inline metrics {
namespace {

constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();
// Every table has these, so that a query binds on any recording. The others depend on the machine.
constexpr std::array kProgramColumns{"cpu_cores",
                                     "threads",
                                     "processes",
                                     "run_queue_threads",
                                     "memory_bytes",
                                     "peak_memory_bytes",
                                     "swap_bytes",
                                     "shm_bytes",
                                     "read_bytes_per_s",
                                     "write_bytes_per_s",
                                     "read_calls_per_s",
                                     "write_calls_per_s",
                                     "storage_read_bytes_per_s",
                                     "storage_write_bytes_per_s"};

// A total that was read less often than the rows gives its mean to all rows since its reading before.
void fill_column(const Stream& monitor, const Column& column, std::span<const Nanos> times, std::span<double> out) {
  std::size_t row = 0;
  std::size_t last_row = 0;
  const Nanos longest_gap = longest_bridged_gap(column.name);
  std::int64_t last_total = kNull;
  std::vector<std::int64_t> values;
  const Schema* schema = nullptr;
  std::optional<std::size_t> index;
  for (const Block& block : monitor.blocks(tables::kSamples)) {
    if (std::exchange(schema, block.schema) != block.schema) index = schema->find(column.name);
    if (index) block.read_integers(*index, values);
    for (std::size_t in_block = 0; in_block < block.rows; ++in_block, ++row) {
      const std::int64_t value = index ? values[in_block] : kNull;
      if (value == kNull) continue;
      if (column.type != ColumnType::kRate) {
        out[row] = static_cast<double>(value) * column.scale;
      } else if (last_total != kNull && times[row] > times[last_row] &&
                 (row == last_row + 1 || times[row] - times[last_row] <= longest_gap)) {
        const double growth =
            std::max(static_cast<double>(value) - static_cast<double>(last_total), 0.0) * column.scale;
        std::ranges::fill(out.subspan(last_row + 1, row - last_row), growth / to_seconds(times[row] - times[last_row]));
      }
      last_total = value;
      last_row = row;
    }
  }
}

std::vector<Nanos> sample_times(const Stream& monitor) {
  std::vector<Nanos> all;
  std::vector<Nanos> times;
  for (const Block& block : monitor.blocks(tables::kSamples)) {
    block.read_times(times);
    all.insert(all.end(), times.begin(), times.end());
  }
  return all;
}

}  // namespace

Table samples_table(const Recording& recording) {
  Numbers seconds;
  Texts hosts;
  Table table{{"time_s", Unit::kSeconds}, "host"};
  const auto add_column = [&](const std::string& name) -> TableColumn& {
    return table.columns.emplace_back(name, Numbers(), unit_of_key(name));
  };
  for (const auto& stream : recording.streams()) {
    const std::vector<Nanos> times = sample_times(*stream);
    if (times.empty()) continue;
    const std::size_t first_row = seconds.size();
    for (const Nanos time : times) seconds.push_back(recording.seconds_since_start(*stream, time));
    hosts.values.push_back(stream->writer().process.host);
    hosts.indices.resize(seconds.size(), static_cast<std::int32_t>(hosts.values.size() - 1));
    // An export masks secrets in this table, and so drops a column that has one in its name.
    std::set<std::string_view> declared;
    for_each_row(*stream, tables::metrics(), [&](const Row& row) { declared.insert(row.text("column").value_or("")); });
    for (const Column& column : stream->columns(tables::kSamples)) {
      if (column.name.starts_with(kUserMetricPrefix) && !declared.contains(column.name)) continue;
      const auto known =
          std::ranges::find(table.columns.begin() + 2, table.columns.end(), column.name, &TableColumn::name);
      auto& values = std::get<Numbers>((known != table.columns.end() ? *known : add_column(column.name)).values);
      values.resize(seconds.size(), kUnknown);
      fill_column(*stream, column, times, std::span(values).subspan(first_row));
    }
  }
  for (const char* name : kProgramColumns) {
    if (table.find(name) == nullptr) add_column(name);
  }
  for (TableColumn& column : std::span(table.columns).subspan(2))
    std::get<Numbers>(column.values).resize(seconds.size(), kUnknown);
  table.columns[0].values = std::move(seconds);
  table.columns[1].values = std::move(hosts);
  return table;
}

}  // namespace laptime::inline analysis::inline metrics
