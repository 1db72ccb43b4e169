#include "collect/torch/operator_folder.h"

#include <algorithm>
#include <cmath>

#include "collect/torch/fingerprint.h"

namespace laptime::inline collect::torch {
namespace {

constexpr std::size_t kMostPatterns = 4096;
constexpr int kLongestWindow = 4096;
constexpr int kLongestWindowOfMisfits = 128;

std::int64_t link_offset(const TimedOperator& one, std::int64_t first_link) {
  return one.link != kNull ? one.link - first_link : kNull;
}

}  // namespace

bool OperatorFolder::Pattern::fits(std::span<const TimedOperator> tree, Nanos length) const {
  const Ticks origin = tree[0].start;
  const auto ticks = static_cast<float>(tree[0].end - origin);
  float worst = 0;
  for (std::size_t index = 1; index < tree.size(); ++index) {
    const Edges& share = places[index].share;
    worst = std::max({worst, std::abs(static_cast<float>(tree[index].start - origin) - share.start * ticks),
                      std::abs(static_cast<float>(tree[index].end - origin) - share.end * ticks)});
  }
  return places[0].share.end > 0 && worst * static_cast<float>(length) <= kFoldTolerance * ticks;
}

void OperatorFolder::Pattern::learn(std::span<const TimedOperator> tree, bool has_fitted) {
  for (std::size_t index = 0; (has_fitted || learns_from_all) && index < tree.size(); ++index) {
    places[index].sum.start += static_cast<float>(tree[index].start - tree[0].start);
    places[index].sum.end += static_cast<float>(tree[index].end - tree[0].start);
  }
  if (has_fitted) ++fitted;
  if (++seen < window) return;
  if (const float whole = places[0].sum.end; whole > 0) {
    for (Place& place : places) place = {.share = {place.sum.start / whole, place.sum.end / whole}};
    id = 0;
  }
  // If few fit, the times have changed.
  learns_from_all = 2 * fitted < seen;
  window = static_cast<std::uint16_t>(std::min(2 * window, learns_from_all ? kLongestWindowOfMisfits : kLongestWindow));
  seen = fitted = 0;
}

void OperatorFolder::define(Pattern& pattern, std::span<const TimedOperator> tree, std::int64_t link, Nanos time) {
  pattern.id = ++*last_pattern_;
  const auto parts = [](float share) { return std::llround(share * kPatternParts); };
  for (std::size_t index = 0; const TimedOperator& one : tree) {
    const Edges& share = pattern.places[index++].share;
    definitions_->add_row(tables::operator_patterns(), time,
                          {pattern.id, parts(share.start), parts(share.end), one.name, one.inputs,
                           link_offset(one, link), static_cast<int>(one.pass), tree.size()});
  }
}

bool OperatorFolder::fold(std::span<const TimedOperator> tree, Nanos start, Nanos length, RowSink& rows) {
  if (length >= kLongestFold || tree[0].end <= tree[0].start) return false;
  Fingerprint print;
  std::int64_t link = kNull;
  for (const TimedOperator& one : tree) {
    if (one.scope != tree[0].scope) return false;
    if (link == kNull) link = one.link;
    print.add(std::uint64_t{one.name} << 32 | one.inputs);
    print.add(static_cast<std::uint64_t>(link_offset(one, link)));
    print.add(one.size << 8 | static_cast<int>(one.pass));
  }
  if (patterns_.size() == kMostPatterns) patterns_.clear();
  Pattern& pattern = patterns_[print.value()];
  pattern.places.resize(tree.size());
  const bool fits = pattern.fits(tree, length);
  if (fits) {
    if (pattern.id == 0) define(pattern, tree, link, start);
    rows.add_row(tables::folded_operators(), start, {length, thread_, pattern.id, tree[0].scope, link});
  }
  pattern.learn(tree, fits);
  return fits;
}

}  // namespace laptime::inline collect::torch
