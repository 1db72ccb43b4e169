// Ranks spend their steps on exchanging gradients.
#include "advice/rules.h"
#include "base/statistics.h"

namespace laptime::advice {
namespace {

constexpr double kAccumulated = 4;

}  // namespace

Verdict communication(const Scene& scene) {
  const std::optional<Steps> steps = typical_step(scene);
  if (!steps) return std::nullopt;
  std::map<std::optional<std::int64_t>, std::vector<double>> by_rank;
  for (const StepUse& step : scene.model->steps) {
    if (step.communication) by_rank[step.rank].push_back(to_seconds(*step.communication));
  }
  if (by_rank.empty()) return std::nullopt;
  // What the others have more is waiting for this one, which is a straggler's matter.
  double least_s = INFINITY;
  for (const auto& [rank, times] : by_rank) least_s = std::min(least_s, quantile(times, 0.5));
  const double saving_s = least_s * steps->count * (1 - 1 / kAccumulated);
  if (least_s < 0.2 * steps->wall_s || !scene.is_worth(saving_s)) return std::nullopt;
  return scene.delay("communication", saving_s,
                     fmt::format("for {} of a step of {}, even the busiest rank only communicates",
                                 percent(least_s / steps->wall_s), format_seconds(steps->wall_s)),
                     fmt::format("Exchange less often: add up the gradients of {:g} batches under no_sync(), or make "
                                 "the batch that much larger",
                                 kAccumulated));
}

}  // namespace laptime::advice
