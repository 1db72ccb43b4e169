// Times one thread's nested operators, without a lock or an allocation for any but the outermost.
//
// The operators inside another are kept until that one ends, so that they can be folded. They read only the CPU's
// counter, and their times are interpolated between the outermost one's readings of the clock. An operator that turns
// out long or large is spilled: what has ended in it is stored at once, and what begins in it from then on counts as
// outermost. So a killed process loses only a moment's operators.
#pragma once

#include <span>
#include <vector>

#include "collect/events/event_file.h"
#include "collect/torch/operator_folder.h"

namespace laptime::inline collect::torch {

class OperatorStack {
 public:
  OperatorStack(EventTrack& track, OperatorFolder folder, std::uint16_t thread, bool ticks_from_counter)
      : track_(&track), folder_(std::move(folder)), thread_(thread), ticks_from_counter_(ticks_from_counter) {}

  void set_folding(bool folds) { folds_ = folds; }
  // Null if none runs.
  const TimedOperator* innermost() const { return open_.empty() ? nullptr : &operators_[open_.back().index]; }
  // The keys of those that run.
  std::vector<const void*> keys() const;

  // `key` tells it from the others that run. `describe` fills in all but its times, in place.
  void begin(const void* key, const auto& describe) {
    if (operators_.size() - spilled_ == kLargestPattern) [[unlikely]]
      spill();
    const std::size_t index = operators_.size();
    TimedOperator& one = operators_.emplace_back();
    describe(one);
    open_.push_back({key, index});
    if (index == spilled_) began_ = monotonic_now();
    one.start = index == spilled_ && !ticks_from_counter_ ? began_ : read_ticks(ticks_from_counter_);
  }

  // False if no such operator runs.
  bool end(const void* key) {
    if (open_.empty() || open_.back().key != key || open_.back().index <= spilled_) return end_outermost(key);
    const std::size_t index = open_.back().index;
    open_.pop_back();
    TimedOperator& one = operators_[index];
    one.end = read_ticks(ticks_from_counter_);
    one.size = static_cast<std::uint16_t>(operators_.size() - index);
    if (one.end - operators_[spilled_].start > kTicksUntilSpill) [[unlikely]]
      spill();
    return true;
  }

  void spill();

 private:
  // About 0.1 ms.
  static constexpr Ticks kTicksUntilSpill = 1 << 18;

  struct Open {
    const void* key = nullptr;
    std::size_t index = 0;
  };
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
  // The first `spilled_` still run, and have their start on the clock. The rest is one tree, which began at `began_`.
  std::vector<TimedOperator> operators_;
  std::size_t spilled_ = 0;
  Nanos began_ = 0;
  std::vector<Open> open_;
};

}  // namespace laptime::inline collect::torch
