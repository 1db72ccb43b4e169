#include "collect/unwind/known_callers.h"

#include <algorithm>
#include <ranges>

#include "base/random.h"

namespace laptime::inline collect::inline unwind {
namespace {

constexpr std::size_t kMostNodes = 20'000;
constexpr std::size_t kMostNodesAtAPlace = 16;

std::uint64_t place_of(const WalkedFrame& frame, std::span<const StackSegment> segments) {
  std::uint64_t hash = Random(frame.address).next() ^ frame.slot;
  for (const StackSegment& segment : segments) hash = Random(hash).next() ^ segment.end;
  return hash;
}

}  // namespace

void KnownCallers::remember(std::span<const WalkedFrame> frames, std::span<const StackSegment> segments) {
  if (nodes_.size() + frames.size() > kMostNodes) clear();
  std::size_t caller = 0;
  // The innermost frame has no return address on the stack.
  for (const WalkedFrame& frame : frames.subspan(1) | std::views::reverse) {
    std::vector<std::size_t>& known = by_place_[place_of(frame, segments)];
    const auto same = std::ranges::find_if(
        known, [&](std::size_t node) { return nodes_[node].caller == caller && nodes_[node].frame == frame; });
    if (same != known.end()) {
      caller = *same;
      continue;
    }
    if (known.size() == kMostNodesAtAPlace) known.erase(known.begin());
    nodes_.push_back({frame, caller});
    caller = known.emplace_back(nodes_.size() - 1);
  }
}

bool KnownCallers::complete(std::vector<WalkedFrame>& frames, std::span<const StackSegment> segments,
                            const StackCopy& stack) const {
  const auto known = by_place_.find(place_of(frames.back(), segments));
  if (known == by_place_.end()) return false;
  const std::size_t walked = frames.size();
  for (const std::size_t first : known->second | std::views::reverse) {
    if (nodes_[first].frame != frames.back()) continue;
    std::size_t node = nodes_[first].caller;
    for (; node != 0 && stack.word_at(nodes_[node].frame.slot) == nodes_[node].frame.address + 1;
         node = nodes_[node].caller)
      frames.push_back(nodes_[node].frame);
    if (node == 0) return true;
    frames.resize(walked);
  }
  return false;
}

void KnownCallers::clear() {
  nodes_.resize(1);
  by_place_.clear();
}

}  // namespace laptime::inline collect::inline unwind
