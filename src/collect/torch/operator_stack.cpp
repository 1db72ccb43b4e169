#include "collect/torch/operator_stack.h"

#include <algorithm>

#include "format/event_rows.h"

namespace laptime::inline collect::torch {

// Through two instants that were read on both clocks.
class OperatorStack::TickLine {
 public:
  TickLine(Ticks first, Nanos start, Ticks last, Nanos end)
      : first_(first),
        last_(std::max(first, last)),
        start_(start),
        slope_(static_cast<double>(end - start) / static_cast<double>(std::max<Ticks>(last - first, 1))) {}

  Ticks last() const { return last_; }
  Nanos operator()(Ticks ticks) const {
    return start_ + static_cast<Nanos>(static_cast<double>(std::clamp(ticks, first_, last_) - first_) * slope_);
  }

 private:
  Ticks first_;
  Ticks last_;
  Nanos start_;
  double slope_;
};

std::vector<const void*> OperatorStack::keys() const {
  std::vector<const void*> all(open_.size());
  std::ranges::transform(open_, all.begin(), &Open::key);
  return all;
}

OperatorStack::TickLine OperatorStack::line_until_now() const {
  const Ticks ticks = read_ticks(ticks_from_counter_);
  return {operators_[spilled_].start, began_, ticks, ticks_from_counter_ ? monotonic_now() : ticks};
}

void OperatorStack::store(const TimedOperator& one, Nanos start, Nanos end, RowSink& rows) const {
  add_host_span(
      rows, {start, end - start, one.link, one.name, one.inputs, one.scope, thread_, SpanKind::kOperator, one.pass});
}

void OperatorStack::store(std::span<const TimedOperator> tree, const TickLine& clock) {
  const Nanos start = clock(tree[0].start);
  const Nanos length = clock(tree[0].end) - start;
  track_->use([&](RowTrack& rows) {
    if (folds_ && tree.size() > 1 && folder_.fold(tree, start, length, rows)) return;
    for (const TimedOperator& one : tree) store(one, clock(one.start), clock(one.end), rows);
  });
}

void OperatorStack::spill() {
  if (operators_.size() == spilled_) return;
  const TickLine clock = line_until_now();
  for (std::size_t index = spilled_; index < operators_.size();) {
    TimedOperator one = operators_[index];
    if (one.size != 0) {
      store(std::span(operators_).subspan(index, one.size), clock);
      index += one.size;
      continue;
    }
    one.start = clock(one.start);
    open_[spilled_].index = spilled_;
    operators_[spilled_++] = one;
    ++index;
  }
  operators_.resize(spilled_);
}

bool OperatorStack::end_outermost(const void* key) {
  if (open_.empty()) return false;
  if (open_.back().key == key && open_.back().index == spilled_) [[likely]] {
    const std::span tree = std::span(operators_).subspan(spilled_);
    if (tree.size() == 1) {
      const Nanos now = monotonic_now();
      track_->use([&](RowTrack& rows) { store(tree[0], began_, now, rows); });
    } else {
      const TickLine clock = line_until_now();
      tree[0].end = clock.last();
      tree[0].size = static_cast<std::uint16_t>(tree.size());
      store(tree, clock);
    }
    operators_.resize(spilled_);
    open_.pop_back();
    return true;
  }
  // One that was spilled. Where greenlets switch inside operators, it need not be the innermost.
  const auto found = std::ranges::find(open_, key, &Open::key);
  if (found == open_.end()) return false;
  spill();
  const Nanos now = monotonic_now();
  const auto one = operators_.begin() + (found - open_.begin());
  track_->use([&](RowTrack& rows) { store(*one, one->start, now, rows); });
  operators_.erase(one);
  for (auto inner = open_.erase(found); inner != open_.end(); ++inner) --inner->index;
  --spilled_;
  return true;
}

}  // namespace laptime::inline collect::torch
