#include "collect/steps/step_clock.h"

#include <algorithm>
#include <utility>

namespace laptime::inline collect::inline steps {
namespace {

// Past it, the updates are taken to be out of sight.
constexpr std::int64_t kMostAccumulated = 1024;

// Optimizers. More are those of one model after another.
constexpr std::size_t kMostInOneStep = 4;

std::optional<std::int64_t> times(std::optional<std::int64_t> amount, std::int64_t factor) {
  return amount ? std::optional(*amount * factor) : std::nullopt;
}

void add_if_both(auto& sum, const auto& other) {
  if (sum && other) {
    *sum += *other;
  } else {
    sum.reset();
  }
}

}  // namespace

void TimedStep::add(const TimedStep& later) {
  count += later.count;
  end = later.end;
  wall += later.wall;
  for (std::size_t part = 0; part < parts.size(); ++part) add_if_both(parts[part], later.parts[part]);
  add_if_both(samples, later.samples);
  add_if_both(tokens, later.tokens);
  add_if_both(flops, later.flops);
}

void StepClock::add(StepPart part, Nanos from, Nanos to) {
  TimedStep& step = batch_.step;
  if (!batch_.first_call) {
    // Once the loop's pace is known, a far longer gap is other work, and not its logging or its data.
    step.begins_run = !last_end_ || (batches_in_run_ > 1 && from - *last_end_ > std::max(kSecond, 20 * last_wall_));
    batches_in_run_ = step.begins_run ? 1 : batches_in_run_ + 1;
    step.start = step.begins_run ? from : last_end_.value_or(from);
    batch_.first_call = from;
  }
  step[part] = step[part].value_or(0) + (to - from);
  step.end = to;
  batch_.last_part = part;
}

void StepClock::load(Nanos from, Nanos to, bool has_batch) {
  if (!is_named_ && (batch_.has_forward || batch_.has_backward || batch_.is_complete)) end_batch();
  emit_trained();
  add(StepPart::kDataLoading, from, to);
  batch_.is_loaded = has_batch;
}

// A teacher or a frozen backbone also runs without gradients, but is followed by the training of the same batch.
bool StepClock::ends_batch(const ForwardCall& call) const {
  if (is_named_) return false;
  if (batch_.is_complete || batch_.has_backward) return true;
  if (!batch_.has_forward) return false;
  if (batch_.has_gradients) return batch_.is_validation && call.is_training && call.module == batch_.first_module;
  if (call.has_gradients) return batch_.is_validation || batch_.first_module == last_evaluated_;
  return !batch_.is_loaded && call.module == batch_.first_module;
}

void StepClock::forward(const ForwardCall& call, Nanos from, Nanos to) {
  if (ends_batch(call)) end_batch();
  repeated_.reset();
  if (call.module == batch_.first_module && !call.has_gradients && !is_named_) repeated_ = {batch_, call, from, to};
  TimedStep& step = batch_.step;
  add(StepPart::kForward, batch_.last_part == StepPart::kForward ? step.end : from, to);
  if (!step.samples || (call.has_gradients && !batch_.has_gradients && call.samples)) {
    step.samples = call.samples;
    step.tokens = call.tokens;
  }
  // Those of one model among several would be too few.
  step.flops = batch_.has_forward ? std::nullopt : call.flops;
  if (!batch_.has_forward) {
    batch_.first_module = call.module;
    batch_.is_validation = call.was_trained && !call.is_training;
    step.precision = call.precision;
    step.on_gpu = call.on_gpu;
  }
  batch_.first_modules_calls += call.module == batch_.first_module ? 1 : 0;
  batch_.has_forward = true;
  batch_.has_gradients |= call.has_gradients;
  batch_.is_training |= call.has_gradients && call.is_training;
}

void StepClock::backward(Nanos from, Nanos to) {
  if (!is_named_ && (batch_.is_complete || (batch_.has_backward && !batch_.has_forward))) end_batch();
  if (batch_.last_part == StepPart::kForward) add(StepPart::kForward, batch_.step.end, from);
  add(StepPart::kBackward, from, to);
  batch_.has_backward = true;
}

void StepClock::update(Nanos to, const void* optimizer) {
  constexpr std::size_t kMostOptimizers = 64;
  has_optimizer_ = has_updated_ = true;
  const bool follows_last_fetch = accumulated_ && batch_.first_call && !batch_.has_forward;
  if (!batch_.has_backward && !follows_last_fetch) return;
  add(StepPart::kOptimizer, batch_.step.end, to);
  if (batch_.optimizers.size() < kMostOptimizers) batch_.optimizers.push_back(optimizer);
  batch_.step.kind = step_kind::kTrain;
  batch_.is_complete = !is_named_;
}

void StepClock::checkpoint(Nanos from, Nanos to) {
  if (batch_.first_call && from - batch_.step.end <= std::max(kSecond, 20 * last_wall_))
    add(StepPart::kCheckpoint, from, to);
}

void StepClock::token(Nanos to, bool is_first) {
  TimedStep& step = batch_.step;
  if (const auto repeated = repeated_; repeated && is_first) {
    batch_ = repeated->before;
    end_batch();
    forward(repeated->call, repeated->from, repeated->to);
  }
  if (batch_.is_complete || batch_.has_backward) end_batch();
  // A compiled model runs unseen.
  if (!batch_.first_call) add(StepPart::kCheckpoint, to, to);
  if (is_first) step.start = batch_.first_call.value_or(to);
  if (!is_first) step.tokens = step.samples;
  step.kind = is_first ? step_kind::kPrefill : step_kind::kDecode;
  step.end = to;
  batch_.is_complete = true;
}

void StepClock::begin_named(Nanos now) {
  if (batch_.is_complete || batch_.has_forward || batch_.has_backward) end_batch();
  add(StepPart::kCheckpoint, now, now);
  is_named_ = true;
}

void StepClock::end_named(std::string_view kind, Nanos now, std::int64_t count, std::optional<std::int64_t> samples) {
  if (!std::exchange(is_named_, false)) return;
  TimedStep& step = batch_.step;
  if (batch_.has_backward) add(StepPart::kOptimizer, step.end, now);
  // TensorFlow and JAX run a step as one graph.
  if (!batch_.has_forward) step.parts = {std::nullopt, std::nullopt, std::nullopt, std::nullopt, 0};
  if (samples) step.samples = samples;
  step.kind = kind;
  step.count = count;
  step.end = now;
  batch_.is_complete = true;
}

void StepClock::emit(TimedStep step, std::string_view kind) {
  step.kind = kind;
  // The backward pass takes two products for each of the forward one.
  if (step.flops && kind == step_kind::kTrain) *step.flops *= 3;
  if (kind == step_kind::kDecode) step.flops.reset();
  take_(step);
}

void StepClock::emit_trained() {
  if (const auto trained = std::exchange(trained_, std::nullopt)) emit(trained->step, step_kind::kTrain);
}

void StepClock::end_batch() {
  Batch batch = std::exchange(batch_, {});
  repeated_.reset();
  if (!batch.first_call) return;
  TimedStep& step = batch.step;
  step.wall = step.end - step.start;
  last_end_ = step.end;
  last_wall_ = step.wall / step.count;
  const bool is_generated = step.kind == step_kind::kPrefill || step.kind == step_kind::kDecode;
  // Inference that has gradients on by mistake. Only now is it known that these calls were no parts of one pass.
  const bool are_many = step.kind.empty() && batch.has_gradients && !batch.has_backward && !batch.is_loaded &&
                        batch.first_modules_calls > 1;
  const bool trains = step.kind == step_kind::kTrain ||
                      (step.kind.empty() && (batch.has_backward || (batch.is_training && has_optimizer_ && !are_many)));
  last_evaluated_ = trains || is_generated ? nullptr : batch.first_module;
  if (trains) {
    accumulate(std::move(batch));
  } else if (batch.has_forward || batch.is_complete) {
    if (are_many) {
      step.count = batch.first_modules_calls;
      for (auto* amount : {&step.samples, &step.tokens}) add_if_both(*amount, times(*amount, step.count - 1));
    }
    emit_trained();
    emit(step, step.kind.empty() ? step_kind::kEval : step.kind);
  }
}

void StepClock::accumulate(Batch batch) {
  TimedStep& step = batch.step;
  backward_passes_ += batch.has_backward ? 1 : 0;
  if (accumulated_ && !batch.has_forward && !batch.has_backward) {
    // The fetch that found the data at its end, and the update of what had accumulated.
    step[StepPart::kForward] = step.samples = step.tokens = 0;
    step.flops = 0;
  } else if (accumulated_ && !batch.is_loaded && batch.first_module != accumulated_->first_module) {
    // Another model's pass over the same batch.
    step.samples = step.tokens = 0;
  }
  const bool is_complete = batch.is_complete;
  if (accumulated_) {
    accumulated_->step.add(step);
    accumulated_->step.count = step.count;
    accumulated_->optimizers = std::move(batch.optimizers);
    accumulated_->is_complete = is_complete;
  } else {
    accumulated_ = std::move(batch);
  }
  if (is_complete || !has_optimizer_ || backward_passes_ >= kMostAccumulated) end_training_step();
}

void StepClock::end_training_step() {
  std::optional<Batch> batch = std::exchange(accumulated_, std::nullopt);
  const std::int64_t passes = std::exchange(backward_passes_, 0);
  if (!batch) return;
  TimedStep& step = batch->step;
  // The weights are updated by hand, whatever optimizers there are.
  if (!batch->is_complete && passes > 1 && (!has_updated_ || passes >= kMostAccumulated)) step.count = passes;
  // An optimizer that is new may be the next model's, as in a cross-validation.
  const bool recurs =
      !batch->optimizers.empty() && std::ranges::count(recent_optimizers_, batch->optimizers.front()) > 0;
  if (!batch->optimizers.empty()) {
    std::ranges::rotate(recent_optimizers_, recent_optimizers_.end() - 1);
    recent_optimizers_.front() = batch->optimizers.front();
  }
  if (trained_ && !step.begins_run && !batch->optimizers.empty() && (recurs || trained_->is_loaded) &&
      std::ranges::find_first_of(batch->optimizers, trained_->optimizers) == batch->optimizers.end()) {
    step.count = 0;
    step.samples = step.tokens = 0;
    trained_->step.add(step);
    trained_->optimizers.insert(trained_->optimizers.end(), batch->optimizers.begin(), batch->optimizers.end());
    if (trained_->optimizers.size() > kMostInOneStep) emit_trained();
    return;
  }
  emit_trained();
  if (batch->optimizers.empty()) {
    emit(step, passes > 0 || batch->is_complete ? step_kind::kTrain : step_kind::kEval);
  } else {
    trained_ = std::move(batch);
  }
}

void StepClock::finish() {
  is_named_ = false;
  end_batch();
  end_training_step();
  emit_trained();
  has_updated_ = false;
  last_end_.reset();
  last_evaluated_ = nullptr;
}

}  // namespace laptime::inline collect::inline steps
