#include "collect/stacks/growth_splitter.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>

namespace laptime::inline collect::inline stacks {
namespace {

// Smaller changes add up until they reach it.
constexpr std::int64_t kLeastChange = 256 << 10;

}  // namespace

void GrowthSplitter::decide(std::int64_t claim_of_last, std::vector<Change>& changes) {
  const std::optional<Undecided> open = std::exchange(undecided_, std::nullopt);
  if (!open) return;
  const auto& [time, bytes, before] = *open;
  // A line that grows slowly does not explain a leap.
  constexpr std::int64_t kMostAboveRate = 4;
  const std::int64_t claims = before.claim + claim_of_last;
  const std::int64_t explained = std::min(bytes, kMostAboveRate * claims);
  const std::int64_t first = std::llround(static_cast<double>(explained) * static_cast<double>(before.claim) /
                                          static_cast<double>(std::max<std::int64_t>(claims, 1)));
  for (const Change& change : {Change{time, before.line, first}, Change{time, 0, bytes - explained},
                               Change{time, last_.line, explained - first}}) {
    if (change.bytes > 0) changes.push_back(change);
  }
}

std::vector<GrowthSplitter::Change> GrowthSplitter::add(Nanos time, StackId line, bool is_running,
                                                        std::int64_t resident_bytes) {
  std::int64_t bytes = resident_bytes - accounted_bytes_.value_or(resident_bytes);
  if (std::abs(bytes) < kLeastChange) bytes = 0;
  accounted_bytes_ = accounted_bytes_.value_or(resident_bytes) + bytes;

  std::vector<Change> changes;
  const std::int64_t growth = std::max<std::int64_t>(bytes, 0);
  const bool has_stayed = line == last_.line;
  decide(has_stayed ? growth : last_.claim, changes);
  if (bytes > 0 && !has_stayed) {
    undecided_ = {time, bytes, last_};
  } else if (bytes != 0) {
    changes.push_back({time, line, bytes});
  }
  last_ = {line, has_stayed || is_running ? growth : 0};
  return changes;
}

std::vector<GrowthSplitter::Change> GrowthSplitter::finish(Nanos time) {
  std::vector<Change> changes;
  decide(last_.claim, changes);
  if (const std::int64_t bytes = accounted_bytes_.value_or(0); bytes > 0) changes.push_back({time, 0, -bytes});
  *this = {};
  return changes;
}

}  // namespace laptime::inline collect::inline stacks
