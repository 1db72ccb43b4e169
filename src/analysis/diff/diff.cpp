// A difference counts only if it passes the noise. Where a lap ran often enough on both sides, the noise is Welch's
// confidence interval for two means, whose variances come from Welford's running update.
#include "analysis/diff/diff.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/laps/cells.h"
#include "base/error.h"
#include "base/text.h"
#include "format/tables.h"

namespace laptime::inline analysis::inline diff {
namespace {

using Runs = std::vector<const Measures*>;

struct Spread {
  double count = 0;
  double mean = 0;
  double variance = 0;
};

std::optional<Spread> spread_of(const Runs& runs, Measure measure) {
  Spread spread;
  double squares = 0;
  for (const Measures* run : runs) {
    const OptionalDouble value = (*run)[measure];
    if (!value) return std::nullopt;
    const double step = *value - spread.mean;
    spread.mean += step / ++spread.count;
    squares += step * (*value - spread.mean);
  }
  if (spread.count > 1) spread.variance = squares / (spread.count - 1);
  return runs.empty() ? std::nullopt : std::optional(spread);
}

// Student's t for a two-sided 99% interval. Below ten degrees it is rounded to the cautious side.
double t_quantile(double degrees) {
  constexpr std::array kFirst{63.66, 9.925, 5.841, 4.604, 4.032, 3.707, 3.499, 3.355, 3.250};
  return degrees < 10 ? kFirst[static_cast<std::size_t>(std::max(degrees, 1.0)) - 1] : 2.576 + 5.93 / degrees;
}

// Welch's interval for the difference of two means.
double welch_margin(const Spread& a, const Spread& b) {
  const double of_a = a.variance / a.count;
  const double of_b = b.variance / b.count;
  if (of_a + of_b == 0) return 0;
  const double degrees = std::pow(of_a + of_b, 2) / (of_a * of_a / (a.count - 1) + of_b * of_b / (b.count - 1));
  return t_quantile(degrees) * std::sqrt(of_a + of_b);
}

double noise_of(Measure measure, const Spread& a, const Spread& b, double waiting) {
  const double larger = std::max(a.mean, b.mean);
  const bool repeated = a.count >= kRunsForSpread && b.count >= kRunsForSpread;
  const double twice_the_spread = 2 * std::sqrt(a.variance + b.variance);
  // With very few runs the interval is so wide that repeating would hide what one run shows.
  const double measured = repeated ? std::min(welch_margin(a, b), 0.2 * larger + twice_the_spread) : twice_the_spread;
  if (measure == Measure::kRead || measure == Measure::kWrite) return std::max({measured, 0.02 * larger, 64e3});
  if (measure == Measure::kPeakMemory || measure == Measure::kGpuPeakTensors)
    return std::max({measured, 0.05 * larger, 4e6});
  // Runs in a row share the machine's state, so their spread understates what another day would show.
  if (repeated) return std::max(measured, 0.05 * larger) + waiting;
  return std::max(measured, 0.2 * larger + (measure == Measure::kEnergy ? 0 : 0.002)) + waiting;
}

// The wall time that a busier machine may explain: threads wait side by side, so their sum is scaled down.
double waiting_difference(const Runs& before, const Runs& after) {
  const auto delay = [](const Runs& runs) {
    const auto mean = [&](Measure measure) { return spread_of(runs, measure).value_or(Spread{}).mean; };
    const double waited = mean(Measure::kRunQueueWait);
    if (waited <= 0) return 0.0;
    // While the GPU works, a thread only spins.
    const double without_gpu = std::max(mean(Measure::kWall) - mean(Measure::kGpuBusy), 0.0);
    return std::min({waited, without_gpu, mean(Measure::kWall) * waited / (waited + mean(Measure::kCpu))});
  };
  return std::abs(delay(before) - delay(after));
}

// The runs of one region, or of one cell's code.
struct Group {
  const Lap* first = nullptr;
  Runs runs;
};

std::pair<std::string_view, std::string_view> identity_of(const Lap& lap) {
  return {lap.kind, lap.kind == lap_kind::kCell ? trim(lap.source.value_or("")) : lap.name.value_or("")};
}

// A run that failed or was cut short says nothing about the time that the work takes.
bool is_complete(const Lap& lap) {
  return lap.kind != lap_kind::kCommand && lap.ended && lap.status.value_or(lap_status::kOk) == lap_status::kOk;
}

std::vector<Group> groups_of(const Summary& summary) {
  std::vector<Group> groups;
  std::map<std::pair<std::string_view, std::string_view>, std::size_t> positions;
  for (const Lap& lap : summary.laps) {
    if (!is_complete(lap) || only_asks_laptime(lap.source.value_or(""))) continue;
    const auto [entry, is_new] = positions.try_emplace(identity_of(lap), groups.size());
    if (is_new) groups.push_back({&lap, {}});
    groups[entry->second].runs.push_back(&lap.measures);
  }
  return groups;
}

const Lap& find_lap(const Summary& summary, const std::string& wanted) {
  constexpr std::size_t kMostNamed = 20;
  const std::string as_cell = fmt::format("In[{}]", wanted);
  std::vector<std::string> names;
  for (const Lap& lap : summary.laps) {
    if (!is_complete(lap)) continue;
    if (lap.name == wanted || lap.name == as_cell) return lap;
    const std::string name = printable(lap.name.value_or(""));
    if (std::ranges::count(names, name) == 0) names.push_back(name);
    if (names.size() > kMostNamed) names.erase(names.begin());
  }
  throw Error(Error::Kind::kInvalid, fmt::format("'{}' names no lap that ran to its end; the latest are {}", wanted,
                                                 names.empty() ? "none" : fmt::to_string(fmt::join(names, ", "))));
}

std::string label_of(const Lap& lap) {
  const std::string name(lap.name.value_or(""));
  return lap.kind == lap_kind::kCell ? name + "  " + first_line_of(lap.source.value_or("")) : name;
}

}  // namespace

std::optional<std::string_view> Change::verdict() const {
  if (!before || !after || !noise) return std::nullopt;
  if (std::abs(*after - *before) <= *noise) return "noise";
  return *after < *before ? "lower" : "higher";
}

LapDiff compare(std::string name, const Runs& before, const Runs& after) {
  LapDiff result{std::move(name), before.size(), after.size(), {}, waiting_difference(before, after)};
  for (std::size_t index = 0; index < kComparedMeasures.size(); ++index) {
    const Measure measure = kComparedMeasures[index];
    const auto a = spread_of(before, measure);
    const auto b = spread_of(after, measure);
    Change& change = result.changes[index];
    if (a) change.before = a->mean;
    if (b) change.after = b->mean;
    if (a && b)
      change.noise = noise_of(measure, *a, *b, measure == Measure::kWall ? waiting_difference(before, after) : 0);
  }
  return result;
}

LapDiff compare_laps(const Summary& summary, const std::string& before, const std::string& after) {
  const Lap& a = find_lap(summary, before);
  const Lap& b = find_lap(summary, after);
  const auto runs_like = [&](const Lap& model) {
    // Two runs of one cell's code are to be told apart, not pooled.
    if (identity_of(a) == identity_of(b)) return Runs{&model.measures};
    Runs runs;
    for (const Lap& lap : summary.laps) {
      if (is_complete(lap) && identity_of(lap) == identity_of(model)) runs.push_back(&lap.measures);
    }
    return runs;
  };
  return compare(fmt::format("{} → {}", a.name.value_or(""), b.name.value_or("")), runs_like(a), runs_like(b));
}

Window window_of_lap(const Summary& summary, const std::string& wanted) {
  const Lap& lap = find_lap(summary, wanted);
  return {std::llround(lap.start_s * kSecond), std::llround(lap.end_s() * kSecond)};
}

std::vector<LapDiff> compare_recordings(const Summary& before, const Summary& after) {
  const std::vector<Group> old_groups = groups_of(before);
  const std::vector<Group> new_groups = groups_of(after);
  std::vector<const Group*> partners(old_groups.size(), nullptr);
  std::vector<bool> paired(new_groups.size(), false);
  const auto pair_by = [&](const auto& key_of) {
    std::map<std::pair<std::string_view, std::string_view>, std::size_t> free;
    for (std::size_t index = 0; index < new_groups.size(); ++index) {
      if (!paired[index]) free.emplace(key_of(*new_groups[index].first), index);
    }
    for (std::size_t index = 0; index < old_groups.size(); ++index) {
      if (partners[index] != nullptr) continue;
      if (const auto found = free.extract(key_of(*old_groups[index].first))) {
        partners[index] = &new_groups[found.mapped()];
        paired[found.mapped()] = true;
      }
    }
  };
  pair_by(identity_of);
  pair_by([](const Lap& lap) { return std::pair(lap.kind, lap.name.value_or("")); });

  std::vector<LapDiff> comparisons;
  comparisons.reserve(old_groups.size() + new_groups.size() + 1);
  for (std::size_t index = 0; index < old_groups.size(); ++index) {
    const Group& group = old_groups[index];
    comparisons.push_back(
        compare(label_of(*group.first), group.runs, partners[index] != nullptr ? partners[index]->runs : Runs{}));
  }
  for (std::size_t index = 0; index < new_groups.size(); ++index) {
    if (paired[index]) continue;
    const Lap& first = *new_groups[index].first;
    comparisons.push_back(compare(label_of(first), {}, new_groups[index].runs));
    comparisons.back().is_nested = first.parent && !after.laps[*first.parent].is_whole();
  }
  comparisons.push_back(compare("total", {&before.total}, {&after.total}));
  return comparisons;
}

}  // namespace laptime::inline analysis::inline diff
