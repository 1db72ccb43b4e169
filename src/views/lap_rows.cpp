#include "views/lap_rows.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "analysis/cells.h"
#include "base/text.h"
#include "base/units.h"
#include "recording/tables.h"

namespace laptime {
namespace {

void lay_ranks_side_by_side(LapRow& row) {
  for (const Measure measure : {Measure::kWall, Measure::kGpuBusy}) {
    if (const Figure sum = row.measures[measure]; sum && row.ranks.size() > 1)
      row.measures.set(measure, *sum / static_cast<double>(row.ranks.size()), row.measures.is_estimate(measure));
  }
}

std::string describe_runs(const LapRow& row) {
  const std::int64_t ranks = std::max<std::int64_t>(std::ssize(row.ranks), 1);
  if (ranks == 1) return row.runs > 1 ? fmt::format(" ×{}", row.runs) : "";
  const std::string where = count_of(ranks, "rank");
  if (row.runs == ranks) return " on " + where;
  return row.runs % ranks == 0 ? fmt::format(" ×{} on each of {}", row.runs / ranks, where)
                               : fmt::format(" ×{} over {}", row.runs, where);
}

}  // namespace

std::vector<LapRow> group_laps(const std::vector<Lap>& laps) {
  // Row 0 stands for the top level.
  std::vector<LapRow> rows(1);
  std::vector<std::vector<std::size_t>> inside(1);
  std::vector<std::size_t> row_of(laps.size(), 0);
  std::map<std::pair<std::size_t, std::string_view>, std::size_t> regions;
  for (std::size_t index = 0; index < laps.size(); ++index) {
    const Lap& lap = laps[index];
    if (lap.kind == lap_kind::kCommand || (lap.kind == lap_kind::kCell && only_asks_laptime(lap.source.value_or(""))))
      continue;
    const std::size_t outer = lap.parent ? row_of[*lap.parent] : 0;
    std::size_t row = rows.size();
    if (lap.kind == lap_kind::kRegion || lap.rank)
      row = regions.try_emplace({outer, lap.name.value_or("")}, row).first->second;
    if (row == rows.size()) {
      rows.push_back({.first = &lap, .depth = outer == 0 ? 0 : rows[outer].depth + 1, .measures = lap.measures});
      inside.emplace_back();
      inside[outer].push_back(row);
    } else {
      rows[row].measures.add(lap.measures);
    }
    ++rows[row].runs;
    if (lap.rank) rows[row].ranks.insert(*lap.rank);
    if (lap.status ? lap.status != lap_status::kOk : !lap.ended)
      ++rows[row].other_statuses[lap.status.value_or("end lost")];
    row_of[index] = row;
  }

  std::vector<LapRow> ordered;
  std::vector<std::size_t> waiting(inside[0].rbegin(), inside[0].rend());
  while (!waiting.empty()) {
    const std::size_t row = waiting.back();
    waiting.pop_back();
    ordered.push_back(std::move(rows[row]));
    lay_ranks_side_by_side(ordered.back());
    waiting.insert(waiting.end(), inside[row].rbegin(), inside[row].rend());
  }
  return ordered;
}

std::string label_of(const LapRow& row) {
  constexpr std::size_t kDeepestIndent = 6;
  const Lap& lap = *row.first;
  std::string label(2 * std::min(row.depth, kDeepestIndent), ' ');
  label += lap.name ? printable(*lap.name) : std::string(kLostName);
  label += describe_runs(row);
  for (const auto& [status, count] : row.other_statuses) {
    label += row.runs > 1 ? fmt::format(" [{} {}]", count, printable(status)) : fmt::format(" [{}]", printable(status));
  }
  if (lap.kind == lap_kind::kCell) label += "  " + first_line_of(lap.source.value_or(""));
  return label;
}

std::size_t keep_longest(std::vector<LapRow>& rows, std::size_t count) {
  if (rows.size() <= count) return 0;
  std::vector<std::size_t> order(rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::ranges::greater{}, [&](std::size_t index) {
    return std::pair(rows[index].other_statuses.contains(lap_status::kDied), rows[index].measures[Measure::kWall]);
  });
  order.resize(count);
  std::ranges::sort(order);
  std::vector<LapRow> kept;
  kept.reserve(count);
  for (const std::size_t index : order) kept.push_back(std::move(rows[index]));
  return std::exchange(rows, std::move(kept)).size() - count;
}

}  // namespace laptime
