#pragma once

#include <map>
#include <set>
#include <vector>

#include "analysis/laps.h"

namespace laptime {

// A cell, or all runs of a region within the same cell or region.
struct LapRow {
  const Lap* first = nullptr;
  std::size_t depth = 0;
  std::int64_t runs = 0;
  std::map<std::string_view, std::int64_t> other_statuses;  // all but "ok"
  std::set<std::int64_t> ranks;
  Measures measures;
};

// Each row is followed by those inside it. The command is left out, since it is the total, and so are the cells that
// only ask laptime something.
std::vector<LapRow> group_laps(const std::vector<Lap>& laps);

// Indented, with its runs, its status and a cell's first line.
std::string label_of(const LapRow& row);

// Keeps the order, and prefers rows that didn't end well. Returns how many were removed.
std::size_t keep_longest(std::vector<LapRow>& rows, std::size_t count);

}  // namespace laptime
