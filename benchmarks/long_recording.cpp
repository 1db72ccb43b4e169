// long_recording SHORT LONG SAMPLES: repeats the blocks of a real recording's monitor until there are SAMPLES samples,
// with a cell for every 1,000 of them. The last cell never ends, so a summary has to search for its peak as well.
#include <algorithm>
#include <cstdio>
#include <exception>

#include "base/text.h"
#include "recording/folder.h"
#include "recording/reader.h"
#include "recording/tables.h"
#include "recording/writer.h"

namespace laptime {
namespace {

constexpr std::int64_t kSamplesPerCell = 1000;

struct Pattern {
  Schema schema;
  std::vector<std::vector<std::int64_t>> rows;  // a rate holds its growth since its last reading
  std::vector<bool> ends_block;
  Nanos interval = 0;
};

Pattern read_pattern(const Stream& monitor) {
  const auto blocks = monitor.blocks(tables::kSamples);
  Pattern pattern{*blocks.back().schema};
  std::vector<std::int64_t> totals(pattern.schema.columns.size());
  std::vector<std::int64_t> values;
  for (const Block& block : blocks) {
    if (block.schema != blocks.back().schema) continue;
    const std::size_t first = pattern.rows.size();
    pattern.rows.resize(first + block.rows);
    pattern.ends_block.resize(first + block.rows);
    pattern.ends_block.back() = true;
    for (std::size_t column = 0; column < totals.size(); ++column) {
      block.read_integers(column, values);
      const bool rate = pattern.schema.columns[column].type == ColumnType::kRate;
      for (std::size_t row = 0; row < block.rows; ++row) {
        const std::int64_t value = values[row];
        const bool grew = rate && value != kNull;
        const std::int64_t before = grew ? std::exchange(totals[column], value) : 0;
        pattern.rows[first + row].push_back(grew && before == 0 ? 0 : value - before);
      }
    }
  }
  pattern.interval = (blocks.back().latest - blocks.front().earliest) / std::ssize(pattern.rows);
  return pattern;
}

void write_long(const Pattern& pattern, const std::string& path, std::int64_t count) {
  Writer owner(path, WriterInfo::of_this_process(role::kOwner));
  Writer monitor(path, WriterInfo::of_this_process(role::kMonitor));
  BlockBuilder& samples = monitor.add_table(pattern.schema);
  const Nanos start = monotonic_now();
  owner.add_row(tables::lap_begins(), start, {0, std::nullopt, 1, true, lap_kind::kTotal, "long", std::nullopt});
  std::vector<std::int64_t> totals(pattern.schema.columns.size());
  for (std::int64_t index = 0; index < count; ++index) {
    const std::size_t source = static_cast<std::size_t>(index) % pattern.rows.size();
    std::vector<std::int64_t> row = pattern.rows[source];
    for (std::size_t column = 0; column < row.size(); ++column) {
      if (pattern.schema.columns[column].type == ColumnType::kRate && row[column] != kNull)
        row[column] = totals[column] += row[column];
    }
    const Nanos time = start + index * pattern.interval + index * 7919 % 50'000;
    samples.add_row(time, row);
    if (pattern.ends_block[source]) monitor.flush();
    if (index % kSamplesPerCell != 0) continue;
    const std::int64_t cell = index / kSamplesPerCell;
    const Nanos wall = kSamplesPerCell * pattern.interval;
    if (cell > 0) owner.add_row(tables::lap_ends(), time, {cell, lap_status::kOk, wall, wall, 1, false, 0, 0, 0, 0});
    owner.add_row(tables::lap_begins(), time, {cell + 1, std::nullopt, 1, true, lap_kind::kCell, "cell", "train()"});
    owner.flush();
  }
  monitor.close();
}

}  // namespace
}  // namespace laptime

int main(int count, char** arguments) {
  using namespace laptime;
  if (count != 4) return 2;
  try {
    const Recording recording(arguments[1]);
    write_long(read_pattern(*recording.monitor_of(*recording.owner())),
               create_recording(arguments[2], IfTaken::kRefuse), parse_integer(arguments[3]).value_or(0));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
