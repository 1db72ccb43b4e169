#include "counters/near_names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <ranges>

#include "base/text.h"
#include "counters/formulas.h"
#include "counters/gpu_formulas.h"
#include "counters/libpfm.h"

namespace laptime {
namespace {

constexpr std::size_t kLongestName = 200;

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t place = 1; place < row.size(); ++place) {
      const std::size_t replaced = std::exchange(diagonal, row[place]) + (letter == to[place - 1] ? 0 : 1);
      row[place] = std::min({replaced, row[place] + 1, row[place - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::vector<std::string> nearest_names(std::string_view name, const std::vector<std::string>& known) {
  const std::string wanted = lower_case(name.substr(0, kLongestName));
  const std::size_t farthest = std::max<std::size_t>(2, wanted.size() / 3);
  std::vector<std::pair<std::size_t, std::string>> near;
  for (const std::string& other : known) {
    const std::string lower = lower_case(other);
    const std::size_t distance = edit_distance(wanted, lower);
    if (distance <= farthest || (wanted.size() > 2 && lower.find(wanted) != std::string::npos))
      near.emplace_back(distance, other);
  }
  std::ranges::stable_sort(near, {}, [](const auto& entry) { return entry.first; });
  std::vector<std::string> names;
  for (const std::string& other : near | std::views::values) {
    if (names.size() < 3 && std::ranges::count(names, other) == 0) names.push_back(other);
  }
  return names;
}

std::string suggestion(std::string_view name, const std::vector<std::string>& known) {
  const std::vector<std::string> near = nearest_names(name, known);
  if (near.empty()) return "";
  return fmt::format("did you mean {}{}{}? ", fmt::join(near.begin(), near.end() - 1, ", "),
                     near.size() > 1 ? " or " : "", near.back());
}

Error unknown_counter(const std::string& name, const CountingMachine& machine) {
  std::vector<std::string> known = preset_names();
  for (const auto& list : {software_names(), generic_names(), derived_names(), gpu_names(),
                           libpfm::masks_of(name.substr(0, name.find(':'))), libpfm::names()}) {
    // An event that needs a mask is not its own remedy.
    for (const KnownName& entry : list) {
      if (lower_case(entry.name) != lower_case(name)) known.push_back(entry.name);
    }
  }
  for (const CoreType& type : machine.types)
    std::ranges::move(unit_names(type.pmu, machine.root), back_inserter(known));
  return invalid(fmt::format("unknown counter '{}'; {}`laptime counters` lists those that count here{}",
                             printable(truncate_utf8(name, kLongestName)), suggestion(name, known),
                             libpfm::is_present() ? "" : ", and native names need libpfm4"));
}

}  // namespace laptime
