#include "collect/stacks/growth_witness.h"

namespace laptime::inline collect::inline stacks {

bool GrowthWitness::wants_look(Nanos now) {
  constexpr std::size_t kMostLines = 1000;
  const bool grows = last_growth_ && now - *last_growth_ < 2 * kSecond;
  if (!grows || looks_.size() > kMostLines) looks_.clear();
  return grows;
}

void GrowthWitness::add_look(Nanos now, StackId line, bool is_caught) {
  Looks& looks = looks_.try_emplace(line, Looks{.first = now}).first->second;
  ++looks.all;
  if (!is_caught) return;
  ++looks.caught;
  looks.last_caught = now;
}

void GrowthWitness::reassign(GrowthSplitter::Change& change) {
  constexpr int kLeastLooks = 6;
  constexpr int kLooksPerCatch = 20;
  if (change.bytes <= 0) return;
  last_growth_ = change.time;
  const auto own = looks_.find(change.line);
  if (own == looks_.end() || own->second.all < kLeastLooks || own->second.caught * kLooksPerCatch > own->second.all)
    return;
  int most = own->second.caught;
  for (const auto& [line, looks] : looks_) {
    if (looks.caught <= most || looks.last_caught < own->second.first) continue;
    most = looks.caught;
    change.line = line;
  }
}

}  // namespace laptime::inline collect::inline stacks
