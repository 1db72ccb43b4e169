// Gives back the operators that a profile has folded: each with its own name, inputs, link and place in the nesting.
// The outermost of a fold has its measured times, and those inside it have their pattern's estimates.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "format/process_trace.h"
#include "store/intervals.h"

namespace laptime::inline store {

// It takes what begins in `range`, both ends included. Once it is made, any thread may read it.
class FoldedSpans {
 public:
  // The operators with estimated times, by name and inputs.
  struct Estimates {
    std::set<std::pair<TextId, TextId>> self;
    std::set<std::pair<TextId, TextId>> total;
    std::int64_t calls = 0;        // of the latter
    std::optional<Interval> time;  // from the first fold to the last
  };

  // `log` has the stream's texts and threads.
  FoldedSpans(const Stream& stream, Interval range, const ProcessTrace& log);

  const Estimates& estimates() const { return estimates_; }
  void for_each(const std::function<void(const HostSpan&)>& visit) const;
  // Those of a part of the range, to a sorted log.
  void add_to(ProcessTrace& log, Interval part) const;
  // A time by which about so many have begun since `from`, by the blocks' index. At most the range's end.
  Nanos time_after(Nanos from, std::size_t spans) const;

 private:
  // Its spans have times in parts of the whole, and links that count from the fold's.
  using Pattern = std::vector<HostSpan>;

  TextId text(std::int64_t stored) const;
  void read_patterns();
  void find_estimates();
  void read_folds(Interval part, const auto& visit) const;
  void unfold(Interval part, const auto& visit) const;

  const Stream* stream_;
  Interval range_;
  std::size_t threads_;
  std::unordered_map<std::int64_t, TextId> texts_;  // the log's ids by the stored ones
  std::unordered_map<std::int64_t, Pattern> patterns_;
  Estimates estimates_;
  std::size_t spans_per_fold_ = 1;
};

}  // namespace laptime::inline store
