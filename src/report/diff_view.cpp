#include "report/diff_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"

namespace laptime::inline report {
namespace {

constexpr std::size_t kMostChangesShown = 100;
constexpr std::array<const char*, kComparedMeasures.size()> kTitles{"wall",    "CPU",    "peak",     "read",
                                                                    "written", "energy", "GPU busy", "tensors"};

const MeasureInfo& info_of(std::size_t index) { return kMeasures[static_cast<std::size_t>(kComparedMeasures[index])]; }

std::string amount(std::size_t index, OptionalDouble value) {
  if (info_of(index).is_bytes()) return format_bytes(value);
  return info_of(index).measure == Measure::kEnergy ? format_joules(value) : format_seconds(value);
}

std::string in_words(const Change& change, bool is_wall) {
  if (!change.before || !change.after) return kDash;
  if (change.verdict() == "noise") return "within noise";
  const auto [low, high] = std::minmax(*change.before, *change.after);
  const bool lower = change.verdict() == "lower";
  const char* less = is_wall ? "faster" : "less";
  const char* more = is_wall ? "slower" : "more";
  if (low * 1000 < high) return fmt::format("far {}", lower ? less : more);
  return fmt::format("{:.{}f}× {}", high / low, high / low < 10 ? 2 : 0, lower ? less : more);
}

void add_measures(const LapDiff& comparison, Section& text) {
  text.heading.push_back(fmt::format("Means of {} and {} runs", comparison.runs_before, comparison.runs_after));
  if (comparison.runs_before + comparison.runs_after == 2) text.heading.pop_back();
  text.table = {"", "before", "after", "noise", "change"};
  for (std::size_t index = 0; index < kTitles.size(); ++index) {
    const Change& change = comparison.changes[index];
    const bool is_unused_gpu = kComparedMeasures[index] == Measure::kGpuBusy && change.before <= 0 && change.after <= 0;
    if ((!change.before && !change.after) || is_unused_gpu) continue;
    text.table.add_row({kTitles[index], amount(index, change.before), amount(index, change.after),
                        (change.noise ? "±" : "") + amount(index, change.noise), in_words(change, index == 0)});
  }
}

void add_laps(std::vector<LapDiff> comparisons, Section& text) {
  if (comparisons.size() > kMostChangesShown) {
    text.note_left_out(comparisons.size() - kMostChangesShown, "rows with smaller changes");
    std::ranges::sort(comparisons.begin(), comparisons.end() - 1, std::greater{}, [](const LapDiff& comparison) {
      return std::abs(comparison.changes[0].after.value_or(0) - comparison.changes[0].before.value_or(0));
    });
    comparisons.erase(comparisons.begin() + kMostChangesShown - 1, comparisons.end() - 1);
  }
  text.table = {"lap", "runs", {"before", Unit::kSeconds}, {"after", Unit::kSeconds}, "wall", "CPU", "peak"};
  std::vector<std::size_t> of_gpus;
  for (const auto& [measure, title] : {std::pair(Measure::kGpuBusy, "GPU"), {Measure::kGpuPeakTensors, "tensors"}}) {
    const auto index =
        static_cast<std::size_t>(std::ranges::find(kComparedMeasures, measure) - kComparedMeasures.begin());
    const auto is_used = [&](const LapDiff& comparison) {
      const Change& change = comparison.changes[index];
      return change.verdict() && std::max(change.before, change.after) > 0;
    };
    if (std::ranges::none_of(comparisons, is_used)) continue;
    of_gpus.push_back(index);
    text.table.columns.emplace_back(title);
  }
  text.ends_with_total = true;
  for (const LapDiff& comparison : comparisons) {
    const auto& changes = comparison.changes;
    std::vector<Cell> row{
        printable(comparison.name), fmt::format("{}, {}", comparison.runs_before, comparison.runs_after),
        changes[0].before,          changes[0].after,
        in_words(changes[0], true), in_words(changes[1], false),
        in_words(changes[2], false)};
    for (const std::size_t index : of_gpus) row.emplace_back(in_words(changes[index], false));
    text.table.add_row(row);
  }
}

Json change_json(const Change& change) {
  return {{"before", or_null(change.before)},
          {"after", or_null(change.after)},
          {"noise", or_null(change.noise)},
          {"verdict", or_null(change.verdict())}};
}

Json lines_json(std::span<const LineDiff> lines) {
  Json list = Json::array();
  for (const LineDiff& line : lines) {
    Json& row = list.emplace_back(
        Json{{"file", line.file}, {"line", line.line}, {"code", line.code.empty() ? Json() : Json(line.code)}});
    for (std::size_t space = 0; space < kMemorySpaces; ++space) {
      for (std::size_t index = 0; const auto& [key, figure] : LineDiff::kFigures)
        row[fmt::format("{}{}", kSpacePrefixes[space], key)] = change_json(line.changes[space][index++]);
    }
  }
  return list;
}

}  // namespace

std::string describe_regressions(std::span<const Regression> regressions, double threshold) {
  constexpr std::size_t kMostNamed = 10;
  std::string text = fmt::format(
      "{} beyond the noise and {:g}%",
      regressions.empty() ? "no regression" : count_of(std::ssize(regressions), "regression"), 100 * threshold);
  for (std::size_t number = 0; number < std::min(regressions.size(), kMostNamed); ++number) {
    const auto& [lap, measure, before, after] = regressions[number];
    const auto index =
        static_cast<std::size_t>(std::ranges::find(kComparedMeasures, measure) - kComparedMeasures.begin());
    text += fmt::format("{} {} of {} went from {} to {}", number == 0 ? ":" : ";", kTitles.at(index), clipped(lap, 200),
                        amount(index, before), amount(index, after));
  }
  return text;
}

std::string diff_json(const std::vector<LapDiff>& comparisons, std::span<const LineDiff> lines,
                      const std::vector<Regression>* regressions) {
  Json laps = Json::array();
  for (const LapDiff& comparison : comparisons) {
    Json lap{{"name", comparison.name}, {"runs_before", comparison.runs_before}, {"runs_after", comparison.runs_after}};
    for (std::size_t index = 0; index < kTitles.size(); ++index)
      lap[info_of(index).key] = change_json(comparison.changes[index]);
    laps.push_back(std::move(lap));
  }
  Json total;
  if (comparisons.size() > 1 || comparisons.front().name == "total") {
    total = std::move(laps.back());
    laps.erase(laps.size() - 1);
  }
  Json all{{"schema", 1}, {"total", total}, {"laps", laps}, {"lines", lines_json(lines)}};
  if (regressions == nullptr) return dump(all);
  Json& listed = all["regressions"] = Json::array();
  for (const auto& [lap, measure, before, after] : *regressions)
    listed.push_back({{"lap", lap},
                      {"measure", kMeasures[static_cast<std::size_t>(measure)].key},
                      {"before", before},
                      {"after", after}});
  return dump(all);
}

Section diff_section(const std::string& heading, const std::vector<LapDiff>& comparisons) {
  Section text{.heading = {printable(heading)}};
  if (comparisons.size() == 1) {
    add_measures(comparisons.front(), text);
  } else {
    add_laps(comparisons, text);
  }
  if (std::ranges::any_of(comparisons,
                          [](const LapDiff& c) { return std::min(c.runs_before, c.runs_after) < kRunsForSpread; })) {
    text.footnote(fmt::format(
        "With fewer than {} runs on a side, noise is assumed to be 20%; with more, it is measured.", kRunsForSpread));
  }
  if (std::ranges::any_of(comparisons,
                          [](const LapDiff& c) { return c.waiting_s > 0.1 + c.changes[0].noise.value_or(0) / 5; }))
    text.footnote("One side waited longer for a core, as on a busy machine. That is added to the noise.");
  return text;
}

}  // namespace laptime::inline report
