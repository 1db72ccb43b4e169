#include "analysis/diff/memory_diff.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/text.h"
#include "base/units.h"

namespace laptime::inline analysis::inline diff {
namespace {

struct SideLine {
  const MemoryLine* line = nullptr;
  const SourceFile* file = nullptr;
  const SideLine* partner = nullptr;

  std::string_view code() const { return file->line(line->code.line); }
};

// In the order of their files, so that equal lines pair up in turn.
std::vector<SideLine> lines_of(const MemoryProfile& profile) {
  std::vector<SideLine> lines;
  lines.reserve(profile.lines.size());
  for (const MemoryLine& line : profile.lines) lines.push_back({&line, &profile.files.at(line.code.file)});
  std::ranges::sort(lines, {}, [](const SideLine& one) { return std::tie(one.file->name, one.line->code.line); });
  return lines;
}

// An empty key pairs with none.
void pair_up(std::vector<SideLine>& before, std::vector<SideLine>& after, const auto& key_of) {
  std::multimap<std::string, SideLine*> single;
  for (SideLine& line : before) {
    if (line.partner == nullptr && !key_of(line).empty()) single.emplace(key_of(line), &line);
  }
  for (SideLine& line : after) {
    const auto found = line.partner == nullptr ? single.lower_bound(key_of(line)) : single.end();
    if (found == single.end() || found->first != key_of(line)) continue;
    line.partner = found->second;
    single.extract(found).mapped()->partner = &line;
  }
}

LineDiff line_diff(const SideLine& named, const SideLine* before, const SideLine* after,
                   const std::array<bool, kMemorySpaces>& is_known) {
  // A line's figure is within 5% for large blocks. For small ones it has the chance of their samples.
  constexpr double kDeviations = 3;
  constexpr double kNoiseShare = 0.1;
  constexpr double kLeastNoise = 2 * kMebibyte;
  LineDiff result{named.file->name, named.line->code.line.value_or(0), std::string(named.code())};
  for (std::size_t space = 0; space < kMemorySpaces; ++space) {
    const auto variance = [&](const SideLine* side) { return side != nullptr ? side->line->held[space].variance : 0; };
    const double chance = kDeviations * std::sqrt(variance(before) + variance(after));
    for (std::size_t index = 0; index < LineDiff::kFigures.size() && is_known[space]; ++index) {
      const auto bytes = [&](const SideLine* side) {
        return side != nullptr ? side->line->held[space].*LineDiff::kFigures[index].second : 0;
      };
      result.changes[space][index] = {
          bytes(before), bytes(after),
          std::max({kNoiseShare * std::max(bytes(before), bytes(after)), kLeastNoise, chance})};
    }
  }
  return result;
}

}  // namespace

std::vector<LineDiff> compare_memory(const MemoryProfile& before, const MemoryProfile& after) {
  if (before.empty() || after.empty()) return {};
  std::vector<SideLine> old_lines = lines_of(before);
  std::vector<SideLine> new_lines = lines_of(after);
  // Of several equal lines, only some may have had a sample, so those that have stayed in their place go first.
  const auto in_function = [](const SideLine& one) {
    return one.code().empty() ? "" : fmt::format("{} {}", one.line->code.name, one.code());
  };
  pair_up(old_lines, new_lines, [&](const SideLine& one) {
    return one.code().empty() ? "" : fmt::format("{} {}", one.line->code.line.value_or(0), in_function(one));
  });
  pair_up(old_lines, new_lines, in_function);
  pair_up(old_lines, new_lines, [](const SideLine& one) { return std::string(one.code()); });
  // A line that was edited mostly assigns the same name.
  pair_up(old_lines, new_lines, [](const SideLine& one) {
    const std::size_t sign = one.code().find(" = ");
    return std::string(sign != std::string_view::npos ? one.code().substr(0, sign) : "");
  });
  pair_up(old_lines, new_lines, [](const SideLine& one) {
    return one.code().empty() ? one.file->name + std::to_string(one.line->code.line.value_or(0)) : "";
  });
  const std::array is_known{true, before.peaks[kGpu].is_known || after.peaks[kGpu].is_known};
  std::vector<LineDiff> diffs;
  diffs.reserve(new_lines.size());
  for (const SideLine& line : new_lines) diffs.push_back(line_diff(line, line.partner, &line, is_known));
  for (const SideLine& line : old_lines) {
    if (line.partner == nullptr) diffs.push_back(line_diff(line, &line, nullptr, is_known));
  }
  std::ranges::stable_sort(diffs, std::greater(), [](const LineDiff& one) {
    const auto size = [](const Change& change) {
      return std::abs(change.after.value_or(0) - change.before.value_or(0));
    };
    return size(one.changes[kHost][0]) + size(one.changes[kGpu][0]);
  });
  return diffs;
}

}  // namespace laptime::inline analysis::inline diff
