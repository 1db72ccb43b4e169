#include "analysis/memory/measured_peak.h"

#include "analysis/advice/finding.h"
#include "format/rows.h"
#include "format/tables.h"
#include "store/profile_reader.h"

namespace laptime::inline analysis::inline memory {
namespace {

bool is_of_command(const Recording& recording) {
  bool found = false;
  for (const auto& stream : recording.streams())
    for_each_row(*stream, tables::profile_totals(), [&](const Row& row) { found |= row.flag("of_command"); });
  return found;
}

// Whether nothing but the profiled stretch can have made the lap's peak.
bool is_within(const Lap& lap, const Window& profiled, bool is_whole_profile, bool of_command) {
  constexpr double kSlackSeconds = 0.1;
  const double from_s = to_seconds(profiled.from);
  const double to_s = to_seconds(profiled.to);
  if (is_whole_profile && (lap.is_whole() ? of_command : asks_for_profile(lap.source.value_or("")))) return true;
  const double outside_s = std::max(from_s - lap.start_s, 0.0) + std::max(lap.end_s() - to_s, 0.0);
  return outside_s < std::min(kSlackSeconds, (lap.end_s() - lap.start_s) / 2);
}

}  // namespace

double measured_peak(const Recording& recording, const MeasuredLaps& laps, const Window& window, double least,
                     double most) {
  const bool of_command = is_of_command(recording);
  const Stream* monitor = recording.owners_monitor();
  // A longer lap's peak may be from outside the profile, unless it fits what the profile has seen.
  const auto if_it_fits = [&](OptionalDouble peak) { return peak <= 1.02 * most ? peak.value_or(0) : 0; };
  double of_longer_laps = if_it_fits(laps.total_peak_bytes);
  double of_laps = 0;
  double sampled = least;
  bool are_all_covered = true;
  for (const auto& [number, profile] : profile_windows(recording)) {
    const Window part{window.clamp(profile.from), window.clamp(profile.to)};
    if (part.from >= part.to) continue;
    const bool is_whole_profile = part.from == profile.from && part.to >= profile.to - 100 * kMillisecond;
    bool is_covered = false;
    for (const Lap& lap : laps.laps) {
      if ((!lap.main && !lap.is_whole()) || lap.end_s() <= to_seconds(part.from) || lap.start_s >= to_seconds(part.to))
        continue;
      const OptionalDouble peak = lap.measures[Measure::kPeakMemory];
      const bool is_inside = is_within(lap, part, is_whole_profile, of_command);
      if (is_inside) of_laps = std::max(of_laps, peak.value_or(0));
      of_longer_laps = std::max(of_longer_laps, if_it_fits(peak));
      is_covered |= is_inside && peak && lap.end_s() - lap.start_s >= 0.9 * to_seconds(part.to - part.from);
    }
    are_all_covered &= is_covered;
    if (monitor == nullptr) continue;
    const auto [from, to] = on_clock_of(recording, *monitor, part);
    sampled = std::max(sampled, Series(*monitor, "memory_bytes").highest(from, to).value_or(0));
  }
  // A lap's figure is the one that the report shows elsewhere, and is without a framework's profiler's pauses.
  if (are_all_covered && of_laps > 0) return of_laps;
  of_laps = std::max(of_laps, of_longer_laps);
  return of_laps >= 0.9 * sampled ? of_laps : std::min(sampled, laps.total_peak_bytes.value_or(sampled));
}

}  // namespace laptime::inline analysis::inline memory
