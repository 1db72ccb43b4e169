#include "collect/steps/step_rows.h"

#include <ranges>

#include "base/numbers.h"

namespace laptime::inline collect::inline steps {

void StepRows::end_row(Kind& kind) {
  if (kind.open) rows_.push_back(*kind.open);
  kind.open.reset();
}

void StepRows::add(const TimedStep& step) {
  constexpr std::int64_t kStepsPerShared = 1000;
  constexpr Nanos kLongestRow = 5 * kSecond;
  Kind& kind = kinds_[step.kind];
  if (step.begins_run) end_row(kind);
  if (kind.open) {
    kind.open->add(step);
  } else {
    kind.open = step;
  }
  // A run's first step may be warm-up, which has to stay apart.
  if (step.begins_run || kind.open->count >= kind.steps / kStepsPerShared || step.end - kind.open->start >= kLongestRow)
    end_row(kind);
  kind.steps += step.count;
}

void StepRows::end_rows() {
  for (Kind& kind : kinds_ | std::views::values) end_row(kind);
}

void add_step_row(RowSink& sink, const TimedStep& step) {
  const auto& [data_loading, forward, backward, optimizer, checkpoint] = step.parts;
  sink.add_row(
      tables::steps(), step.end,
      {step.kind, step.count, step.begins_run, step.end - step.start, step.wall, data_loading, forward, backward,
       optimizer, checkpoint, step.samples, step.tokens, to_whole(step.flops), step.precision, step.on_gpu});
}

}  // namespace laptime::inline collect::inline steps
