// Times one thread's nested operators, without a lock or an allocation for any but the outermost.
//
// The operators inside another are kept until that one ends, so that they can be folded. They read only the CPU's
// counter, and their times are interpolated between the outermost one's readings of the clock. An operator that turns
// out long or large is spilled: what has ended in it is stored at once, and what begins in it from then on counts as
// outermost. So a killed process loses only a moment's operators.
#pragma once

#include <array>
#include <span>
#include <utility>
#include <vector>

#include "collect/events/event_file.h"
#include "collect/torch/operator_folder.h"

namespace laptime::inline collect::torch {

class OperatorStack {
 public:
  OperatorStack(EventTrack& track, OperatorFolder folder, std::uint16_t thread, bool ticks_from_counter)
      : track_(&track), folder_(std::move(folder)), thread_(thread), ticks_from_counter_(ticks_from_counter) {}

  OperatorStack(const OperatorStack&) = delete;
  OperatorStack& operator=(const OperatorStack&) = delete;
  ~OperatorStack() = default;

  void set_folding(bool folds) { folds_ = folds; }
  bool empty() const { return top_ == operators_.data(); }
  bool has_room() const { return std::cmp_greater_equal(&operators_.back() - tree_, kLargestPattern); }
  // A blank one if none runs.
  const TimedOperator& innermost() const { return *top_; }
  // The keys of those that run.
  std::vector<const void*> keys() const;

  // It must have room. `key` tells it from the others that run. `describe` fills in what it is.
  void begin(const void* key, const auto& describe) {
    TimedOperator& one = *free_++;
    describe(one);
    one.size = 0;
    one.key = key;
    one.outer = std::exchange(top_, &one);
    if (&one == tree_) {
      began_ = monotonic_now();
      one.start = ticks_from_counter_ ? read_ticks(true) : began_;
      return;
    }
    one.start = read_ticks(ticks_from_counter_);
    if (free_ == tree_ + kLargestPattern) [[unlikely]]
      spill();
  }

  // False if no such operator runs.
  bool end(const void* key) {
    TimedOperator& one = *top_;
    if (one.key != key || &one <= tree_) return end_outermost(key);
    one.end = read_ticks(ticks_from_counter_);
    one.size = static_cast<std::uint16_t>(free_ - &one);
    top_ = one.outer;
    if (one.end - tree_->start > kTicksUntilSpill) [[unlikely]]
      spill();
    return true;
  }

  void spill();

 private:
  // About 0.1 ms.
  static constexpr Ticks kTicksUntilSpill = 1 << 18;

  class TickLine;

  bool end_outermost(const void* key);
  TickLine line_until_now() const;
  void store(std::span<const TimedOperator> tree, const TickLine& clock);
  void store(const TimedOperator& one, Nanos start, Nanos end, RowSink& rows) const;

  EventTrack* track_;
  OperatorFolder folder_;
  std::uint16_t thread_;
  bool ticks_from_counter_;
  bool folds_ = false;
  Nanos began_ = 0;  // the tree
  // A sentinel; those that were spilled, which still run and have their start on the clock; and one tree.
  std::array<TimedOperator, 4 * kLargestPattern> operators_;
  TimedOperator* top_ = operators_.data();
  TimedOperator* tree_ = top_ + 1;
  TimedOperator* free_ = tree_;
};

}  // namespace laptime::inline collect::torch
