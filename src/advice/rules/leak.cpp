// Memory grows at a steady pace, for no reason that the recording shows.
#include "advice/rules.h"

namespace laptime::advice {
namespace {

constexpr double kLeastGrowth = 64.0 * kMebibyte;

}  // namespace

Verdict leak(const Scene& scene) {
  // Without the start, where everything grows, and the very end, where a program lets go.
  const Curve curve = scene.curve().part(0.25, 0.93);
  const double growth = curve.growth(Signal::kMemory).value_or(0);
  if (!scene.is_well_sampled() || curve.size() < 9 || growth < kLeastGrowth) return std::nullopt;
  // Data that is read has to go somewhere, even ten times larger.
  if (curve.growth(Signal::kRead) > growth / 20) return std::nullopt;
  const double pace = growth / curve.seconds();
  for (int quarter = 0; quarter < 4; ++quarter) {
    const Curve part = curve.part(quarter / 4.0, (quarter + 1) / 4.0);
    // An array that is being filled has all its addresses from the start.
    if (part.rate(Signal::kMemory) < pace / 3 || part.rate(Signal::kAddressSpace) < pace / 4) return std::nullopt;
  }
  const double room = scene.memory_limit_bytes.value_or(INFINITY) - scene.curve().highest(Signal::kMemory).value_or(0);
  if (room / pace > std::max(3600.0, 10 * scene.wall_s)) return std::nullopt;
  return Finding{
      "leak",
      fmt::format("memory grew steadily by {} a second, and at that pace would reach the limit in {}",
                  format_bytes(pace), format_seconds(std::max(room, 0.0) / pace)),
      "Unless all of it is needed, keep less in the loop: append loss.item() or a summary, not the tensor or array"};
}

}  // namespace laptime::advice
