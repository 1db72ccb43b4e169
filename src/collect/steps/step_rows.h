#pragma once

#include <map>
#include <utility>
#include <vector>

#include "collect/steps/step_clock.h"
#include "format/writer.h"

namespace laptime::inline collect::inline steps {

// Keeps the storage for any number of steps bounded. The first 2,000 of a kind have a row each. Later ones share a row
// with a thousandth of the number so far, or with those of five seconds, so rows grow with the logarithm of the steps
// and, like samples, with time.
class StepRows {
 public:
  void add(const TimedStep& step);
  // Ends the shared rows too.
  void end_rows();

  bool has_rows() const { return !rows_.empty(); }
  std::vector<TimedStep> take_rows() { return std::exchange(rows_, {}); }

 private:
  struct Kind {
    std::int64_t steps = 0;
    std::optional<TimedStep> open;
  };

  void end_row(Kind& kind);

  std::map<std::string_view, Kind> kinds_;
  std::vector<TimedStep> rows_;
};

void add_step_row(RowSink& sink, const TimedStep& step);

}  // namespace laptime::inline collect::inline steps
