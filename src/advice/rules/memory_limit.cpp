// Memory is close to what is allowed, or has gone to swap.
#include "advice/rules.h"

namespace laptime::advice {
namespace {

constexpr double kNear = 0.85;

}  // namespace

Verdict memory_limit(const Scene& scene) {
  const Curve curve = scene.curve();
  const double limit = scene.memory_limit_bytes.value_or(INFINITY);
  const double own = std::max(scene.peak_memory_bytes, curve.highest(Signal::kMemory)).value_or(0);
  // The cgroup's count leaves out mapped files, which the kernel can drop. But it is read less often, and misses peaks.
  const Figure charged = curve.highest(Signal::kCgroupMemory);
  const bool is_mostly_mapped = charged && *charged < 0.6 * curve.highest(Signal::kMemory).value_or(0);
  const double used = std::max(is_mostly_mapped ? 0 : own, charged.value_or(0));
  const double swapped = curve.highest(Signal::kSwap).value_or(0) - curve.first(Signal::kSwap).value_or(0);
  // What earlier cells have left is not this one's doing.
  const bool has_grown = scene.is_whole_program || own - curve.first(Signal::kMemory).value_or(own) > 0.05 * limit;
  const bool swaps = swapped > std::max(0.1 * own, 64.0 * kMebibyte);
  if (!scene.ran_out_of_memory && !swaps && (used < kNear * limit || own < limit / 4 || !has_grown))
    return std::nullopt;

  std::string evidence = fmt::format("memory reached {}", format_bytes(std::max(own, used)));
  if (scene.memory_limit_bytes)
    evidence += fmt::format(", {} of the {} allowed", percent(std::max(own, used) / limit), format_bytes(limit));
  if (swaps) evidence += fmt::format(", and {} went to swap", format_bytes(swapped));
  if (scene.ran_out_of_memory) evidence += ", and a process was killed for it";
  return Finding{"memory-limit", evidence, "Work on the data in chunks, or ask for more memory"};
}

}  // namespace laptime::advice
