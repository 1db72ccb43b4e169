#include "analysis/laps/death.h"

#include <algorithm>

#include "analysis/laps/memory_use.h"
#include "analysis/memory/holders.h"
#include "analysis/stacks/last_stacks.h"
#include "base/text.h"
#include "format/tables.h"
#include "store/process_end.h"

namespace laptime::inline analysis::inline laps {
namespace {

constexpr Nanos kMostSteps = 24;
constexpr Nanos kShortestStep = 100 * kMillisecond;
constexpr Nanos kLongestCurve = 600 * kSecond;
constexpr double kNearLimit = 0.9;
constexpr double kBytesFreedPerSecond = 2e9;
constexpr double kBeyondSamples = 1.05;

// Of what counts against the limit.
std::vector<double> memory_curve(HostSamples& samples, MemorySamples& memory, const Lap& lap) {
  const Nanos from = std::max(lap.start, lap.end - kLongestCurve);
  const Nanos to = lap.end - 1;
  // The last samples may come while the kernel frees the process's memory, so the last step reaches back before that.
  const double highest = memory.highest_unreclaimable(from, to).value_or(0);
  const auto freeing = static_cast<Nanos>(std::min(highest / kBytesFreedPerSecond, 60.0) * kSecond);
  const Nanos last_step = std::max(from, to - kShortestStep - freeing);
  const Nanos steps = std::min((last_step - from) / kShortestStep, kMostSteps - 1);
  std::vector<double> curve;
  if (const OptionalDouble first = memory.unreclaimable_at(from); first > 0) curve.push_back(first.value_or(0));
  for (Nanos step = 0; step < steps; ++step) {
    const auto edge = [&](Nanos at) { return from + (last_step - from) * at / steps; };
    if (const OptionalDouble peak = memory.highest_unreclaimable(edge(step), edge(step + 1))) curve.push_back(*peak);
  }
  const OptionalDouble last =
      std::max(memory.unreclaimable_at(last_step), memory.highest_unreclaimable(last_step, lap.end));
  if (last > 0) curve.push_back(last.value_or(0));
  // The kernel's own mark, where a parent got it, is later than any sample. What the samples have seen of it may be
  // old.
  const OptionalDouble exact = lap.measures[Measure::kPeakMemory];
  const double sampled = samples.series("peak_memory_bytes").highest(lap.start, to).value_or(0);
  const OptionalDouble with_mark = memory.between(last_step - kShortestStep, to, exact).unreclaimable;
  if (!curve.empty() && exact > kBeyondSamples * sampled && with_mark > curve.back())
    curve.push_back(with_mark.value_or(0));
  return curve;
}

Death::Cause find_cause(HostSamples& samples, MemorySamples& memory, const Lap& lap, OptionalDouble limit) {
  if (has_oom_kill_near(samples.series("oom_kills"), lap.end)) return Death::Cause::kOutOfMemory;
  // The monitor was killed too, or Slurm did the killing.
  const OptionalDouble last = std::max(memory.highest_unreclaimable(lap.end - kKillWindow, lap.end),
                                       samples.series("cgroup_memory_bytes").highest(lap.end - kKillWindow, lap.end));
  return limit && last >= *limit * kNearLimit ? Death::Cause::kProbablyOutOfMemory : Death::Cause::kUnknown;
}

// It began last. One of the main program says more than a worker's, which may have died with it.
const Lap* innermost_lap(const std::vector<Lap>& laps, bool (*fits)(const Lap&)) {
  const auto rank = [](const Lap& lap) {
    if (lap.is_whole()) return 0;
    return lap.main ? 2 : 1;
  };
  const Lap* found = nullptr;
  for (const Lap& lap : laps) {
    if (fits(lap) && (found == nullptr || rank(lap) >= rank(*found))) found = &lap;
  }
  return found;
}

bool has_program_survived(const std::vector<Lap>& laps) {
  const auto has_failed = [](const Lap& lap) { return lap.is_whole() && lap_status::is_failure(lap.status); };
  return std::ranges::any_of(laps, &Lap::is_whole) && std::ranges::none_of(laps, has_failed);
}

}  // namespace

std::string first_line_of(std::string_view source) {
  constexpr std::size_t kLongest = 60;
  std::string_view line;
  while (!source.empty() && (line.empty() || line.starts_with("%%laptime"))) line = trim(take_line(source));
  return clipped(line, kLongest);
}

std::optional<Death> find_death(const Recording& recording, const std::vector<Lap>& laps, Hosts& hosts,
                                OptionalDouble memory_limit) {
  const Lap* died = innermost_lap(laps, [](const Lap& lap) { return lap.status == lap_status::kDied; });
  // earlyoom and batch systems send SIGTERM to a program that takes too much.
  const bool was_asked = died == nullptr;
  if (was_asked) {
    died = innermost_lap(
        laps, [](const Lap& lap) { return lap.main && !lap.ended && lap.status == lap_status::kInterrupted; });
  }
  if (died == nullptr) return std::nullopt;

  Death death{.wall_s = to_seconds(died->end - died->start),
              .is_command = died->kind == lap_kind::kCommand,
              .rank = died->rank};
  if (died->kind != lap_kind::kTotal && died->name) death.lap = *died->name;
  if (died->kind == lap_kind::kCell) death.first_line = first_line_of(died->source.value_or(""));
  if (HostSamples* samples = hosts.of(*died->stream)) {
    MemorySamples memory(*samples);
    death.cause = find_cause(*samples, memory, *died, memory_limit);
    death.memory_bytes = memory_curve(*samples, memory, *died);
  }
  // Some pools kill their workers.
  const bool is_harmless = was_asked || (died->kind != lap_kind::kCell && has_program_survived(laps));
  if (is_harmless && death.cause == Death::Cause::kUnknown) return std::nullopt;
  death.stack = stack_at_death(recording, *died);
  if (death.cause != Death::Cause::kUnknown) death.holders = memory_holders(recording, laps, *died);
  return death;
}

}  // namespace laptime::inline analysis::inline laps
