#include "analysis/laps/profiles.h"

#include <fmt/format.h>

#include <map>

#include "analysis/laps/cells.h"
#include "base/text.h"
#include "format/rows.h"
#include "format/tables.h"
#include "store/profile_reader.h"

namespace laptime::inline analysis::inline laps {
namespace {

std::string name_cells_in(const Window& window, const Summary& summary) {
  std::vector<std::string> names;
  for (const Lap& lap : summary.laps) {
    const bool overlaps = lap.end_s() > to_seconds(window.from) && lap.start_s < to_seconds(window.to);
    if (lap.kind == lap_kind::kCell && overlaps && !only_asks_laptime(lap.source.value_or("")))
      names.push_back(clipped(lap.name.value_or(kLostName), 40));
  }
  if (names.empty()) return "";
  return names.size() == 1 ? names.front() : fmt::format("{} to {}", names.front(), names.back());
}

}  // namespace

std::vector<ProfiledRange> profiled_ranges(const Recording& recording, const Summary& summary) {
  std::vector<ProfiledRange> ranges;
  for (const auto& [number, window] : profile_windows(recording)) {
    if (std::string cells = name_cells_in(window, summary); !cells.empty())
      ranges.push_back({std::move(cells), window});
  }
  return ranges;
}

}  // namespace laptime::inline analysis::inline laps
