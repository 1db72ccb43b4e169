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
  std::vector<const void*> all;
  for (const TimedOperator* one = top_; one != operators_.data(); one = one->outer) all.push_back(one->key);
  return all;
}

OperatorStack::TickLine OperatorStack::line_until_now() const {
  const Ticks ticks = read_ticks(ticks_from_counter_);
  return {tree_->start, began_, ticks, ticks_from_counter_ ? monotonic_now() : ticks};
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
  if (free_ == tree_) return;
  const TickLine clock = line_until_now();
  for (const TimedOperator* next = tree_; next != free_;) {
    if (next->size != 0) {
      store({next, next->size}, clock);
      next += next->size;
      continue;
    }
    top_ = tree_++;
    *top_ = *next++;
    top_->start = clock(top_->start);
    top_->outer = top_ - 1;
  }
  free_ = tree_;
}

bool OperatorStack::end_outermost(const void* key) {
  if (top_ == tree_ && top_->key == key) [[likely]] {
    if (free_ == tree_ + 1) {
      const Nanos now = monotonic_now();
      track_->use([&](RowTrack& rows) { store(*tree_, began_, now, rows); });
    } else {
      const TickLine clock = line_until_now();
      tree_->end = clock.last();
      tree_->size = static_cast<std::uint16_t>(free_ - tree_);
      store({tree_, free_}, clock);
    }
    free_ = top_--;
    return true;
  }
  // One that was spilled. Where greenlets switch inside operators, it need not be the innermost.
  const auto find = [&] {
    TimedOperator* one = top_;
    while (one != nullptr && one->key != key) one = one->outer;
    return one;
  };
  if (find() == nullptr) return false;
  spill();
  const Nanos now = monotonic_now();
  TimedOperator* one = find();
  track_->use([&](RowTrack& rows) { store(*one, one->start, now, rows); });
  for (; one != top_; ++one) {
    *one = one[1];
    one->outer = one - 1;
  }
  free_ = tree_ = top_--;
  return true;
}

}  // namespace laptime::inline collect::torch
