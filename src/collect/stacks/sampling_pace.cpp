#include "collect/stacks/sampling_pace.h"

#include <algorithm>

namespace laptime::inline collect::inline stacks {

Nanos SamplingPace::pause(Nanos now, Nanos cost, Nanos interval, int busy) {
  // Shares of a core: the usual one for each busy process, and the most for all.
  constexpr double kUsualShare = 0.0024;
  constexpr double kMostShare = 0.015;
  constexpr double kSamplesPerAge = 500;
  // The first sight of a program's code costs more, and says little about the next sample.
  mean_cost_ += (std::min(static_cast<double>(cost), 4 * mean_cost_) - mean_cost_) / 8;
  const auto slowest = static_cast<double>(std::max(interval, 100 * kMillisecond));
  const double wanted = std::clamp(static_cast<double>(now - young_since_) / kSamplesPerAge, slowest / 5, slowest);
  const double thrifty =
      std::clamp(mean_cost_ / (kUsualShare * std::max(busy, 1)), wanted, std::min(2 * wanted, slowest));
  return static_cast<Nanos>(std::max(thrifty, mean_cost_ / kMostShare) * (0.6 + (0.8 * random_.share())));
}

}  // namespace laptime::inline collect::inline stacks
