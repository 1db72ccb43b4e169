#include "store/steps.h"

#include <algorithm>
#include <map>
#include <string>

#include "base/statistics.h"
#include "base/text.h"
#include "store/evaluation_steps.h"

namespace laptime::inline store {
namespace {

constexpr std::string_view kEvaluationPrefix = "eval#";

// The first begins with the first data or layer, and so without the making of the model.
std::vector<HostSpan> steps_by_optimizer(const SpanOutline& outline, std::uint16_t thread) {
  std::vector<HostSpan> steps;
  for (const Interval& update : outline.optimizer_steps.parts()) {
    const Nanos start = steps.empty() ? std::min(outline.first_work, update.from) : steps.back().end();
    if (steps.empty() || outline.backward.length_within({start, update.to}) > 0)
      steps.push_back({.start = start, .thread = thread, .kind = SpanKind::kStep});
    steps.back().length = update.to - steps.back().start;
  }
  return steps;
}

// What is left of a training step beside the evaluations in it. Any other step stays whole.
std::vector<Interval> training_parts(Interval step, std::span<const Evaluation> evaluations,
                                     const Intervals& training) {
  if (training.length_within(step) == 0) return {step};
  std::vector<Interval> parts;
  auto evaluation = std::ranges::upper_bound(evaluations, step.from, {}, &Evaluation::until);
  for (; evaluation != evaluations.end() && evaluation->batches.front().from < step.to; ++evaluation) {
    parts.push_back({step.from, std::max(step.from, evaluation->batches.front().from)});
    step.from = std::min(evaluation->until, step.to);
  }
  parts.push_back(step);
  std::erase_if(parts, [&](Interval part) { return training.length_within(part) == 0; });
  return parts;
}

// Cuts a step to the cells in which it works. What else a cell does after its last update is no part of the next step.
void trim_to_cells(HostSpan& step, const SpanOutline& outline) {
  Interval time{step.start, step.end()};
  const Intervals& work = outline.work_of_cells;
  if (work.length_within(time) == 0) return;
  const std::vector<Interval>& waits = outline.between_cells.parts();
  for (auto wait = std::ranges::upper_bound(waits, time.from, {}, &Interval::to);
       wait != waits.end() && wait->from < time.to; ++wait) {
    if (work.length_within({time.from, wait->to}) == 0) time.from = wait->to;
    if (work.length_within({wait->from, time.to}) == 0) time.to = wait->from;
  }
  std::tie(step.start, step.length) = std::pair(time.from, time.to - time.from);
}

void sort_steps(std::vector<HostSpan>& steps) {
  std::ranges::stable_sort(steps, {},
                           [](const HostSpan& step) { return std::tuple(step.start, step.thread, -step.length); });
}

std::vector<HostSpan> cut_out_evaluations(SpanChunks& chunks, const std::vector<HostSpan>& steps,
                                          std::uint16_t thread) {
  const std::vector<Evaluation> evaluations = find_evaluations(chunks);
  if (evaluations.empty()) return steps;
  std::vector<HostSpan> all;
  std::vector<Interval> kept;
  for (HostSpan step : steps) {
    for (const Interval& part : training_parts({step.start, step.end()}, evaluations, chunks.outline().training)) {
      std::tie(step.start, step.length) = std::pair(part.from, part.to - part.from);
      all.push_back(step);
      kept.push_back(part);
    }
  }
  const Intervals taken(std::move(kept));
  for (int number = 0; const Evaluation& evaluation : evaluations) {
    for (const Interval& batch : evaluation.batches) {
      if (taken.length_within(batch) > 0) continue;
      all.push_back({.start = batch.from,
                     .length = batch.to - batch.from,
                     .name = chunks.log().texts.add(std::string(kEvaluationPrefix) + std::to_string(++number)),
                     .thread = thread,
                     .kind = SpanKind::kStep});
    }
  }
  sort_steps(all);
  return all;
}

// Where the host's operators don't show a backward pass, as under XLA.
StepKind kind_by_hints(std::string_view name, bool device_trains) {
  const std::string lower = lower_case(name);
  if (holds_any(lower, {"eval", "valid", "test", "predict", "infer"})) return StepKind::kEval;
  return device_trains || holds_any(lower, {"train"}) ? StepKind::kTrain : StepKind::kUnknown;
}

void tell_kinds(SpanChunks& chunks, std::vector<Step>& steps) {
  const ProcessTrace& log = chunks.log();
  const Intervals& training = chunks.outline().training;
  const bool device_trains = std::ranges::count(log.work, Pass::kBackward, &DeviceWork::pass) > 0;
  for (Step& step : steps) {
    step.kind = training.length_within(step.time) > 0 ? StepKind::kTrain : StepKind::kUnknown;
    if (training.parts().empty()) step.kind = kind_by_hints(log.texts[step.name], device_trains);
  }
  if (std::ranges::count(steps, StepKind::kUnknown, &Step::kind) == 0) return;
  // PyTorch's backward pass is never hidden. A step without operators, as torch.profiler leaves one, has no kind.
  chunks.for_each_span([&](const HostSpan& span) {
    if (span.kind != SpanKind::kOperator) return;
    if (training.parts().empty() && !log.texts[span.name].starts_with("aten::")) return;
    const auto after = std::ranges::upper_bound(steps, span.start, {}, [](const Step& step) { return step.time.from; });
    if (after == steps.begin()) return;
    if (Step& step = *std::prev(after); step.kind == StepKind::kUnknown && span.start < step.time.to)
      step.kind = StepKind::kEval;
  });
}

// The parts of a step have its name, and only evaluation between them.
void tell_resumed(const ProcessTrace& log, std::vector<Step>& steps) {
  std::optional<std::size_t> last;
  for (std::size_t index = 0; index < steps.size(); ++index) {
    if (log.texts[steps[index].name].starts_with(kEvaluationPrefix)) continue;
    steps[index].resumes = last && *last + 1 < index && steps[*last].name == steps[index].name;
    last = index;
  }
}

// Compilation, cuDNN's trials and the first use of memory. The upper quartile allows for steps of two sizes in turn.
void tell_warm_up(std::vector<Step>& steps, const Intervals& pauses) {
  constexpr double kLonger = 2;
  const StepKind main = main_kind_of(steps);
  std::vector<std::vector<Step*>> alike;
  std::vector<double> walls;
  for (Step& step : steps) {
    if (step.kind != main) continue;
    if (!step.resumes || alike.empty()) {
      alike.emplace_back();
      walls.push_back(0);
    }
    alike.back().push_back(&step);
    walls.back() += static_cast<double>(step.time.to - step.time.from - pauses.length_within(step.time));
  }
  const std::size_t most = walls.size() / 2;
  if (most == 0) return;
  const double usual = quantile({walls.begin() + static_cast<std::ptrdiff_t>(most), walls.end()}, 0.75);
  constexpr std::size_t kMostWarmUpSteps = 3;
  for (std::size_t index = 0; index < std::min(most, kMostWarmUpSteps) && walls[index] > kLonger * usual; ++index) {
    for (Step* part : alike[index]) part->kind = StepKind::kWarmUp;
  }
}

}  // namespace

FoundSteps find_steps(SpanChunks& chunks, const Intervals& pauses) {
  ProcessTrace& log = chunks.log();
  const bool has_room = log.threads.size() < kMostHostThreads;
  const auto thread = static_cast<std::uint16_t>(log.threads.size());
  std::vector<HostSpan> spans = chunks.outline().steps;
  if (spans.empty() && has_room) spans = steps_by_optimizer(chunks.outline(), thread);
  if (spans.empty()) return {};
  sort_steps(spans);
  for (int number = 0; HostSpan& span : spans) {
    if (span.name == 0) span.name = log.texts.add("step#" + std::to_string(++number));
  }
  if (has_room) spans = cut_out_evaluations(chunks, spans, thread);
  for (HostSpan& span : spans) {
    if (span.thread == thread) trim_to_cells(span, chunks.outline());
  }
  if (has_room && std::ranges::count(spans, thread, &HostSpan::thread) > 0)
    log.threads.push_back({log.threads.front().pid, 0, log.texts.add("steps")});
  std::vector<Step> steps;
  steps.reserve(spans.size());
  for (const HostSpan& span : spans) steps.push_back({{span.start, span.end()}, span.name});
  tell_kinds(chunks, steps);
  tell_resumed(log, steps);
  tell_warm_up(steps, pauses);
  return {std::move(spans), std::move(steps)};
}

Intervals steady_times(std::span<const Step> steps) {
  const StepKind main = main_kind_of(steps);
  std::vector<Interval> parts;
  for (const Step& step : steps) {
    if (step.kind == main) parts.push_back(step.time);
  }
  if (parts.size() == steps.size()) return Intervals({{kLongAgo, INT64_MAX / 2}});
  return Intervals(std::move(parts));
}

}  // namespace laptime::inline store
