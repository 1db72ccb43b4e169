// Cuts a program's calls of its model, its data loader and its optimizer into steps, as they happen.
//
// A batch lasts from one fetch or forward pass to the next that follows its work. A training step is the batches up to
// the optimizers' updates, or each batch with a backward pass where there is no optimizer. A batch without gradients is
// a step of evaluation, and one that ends in a token is a step of generation. Each is known to have ended only as the
// next begins. The time between two calls goes where a profile finds it: before a backward pass is the loss, which is
// forward, and before an update is clipping, which is the optimizer's.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "format/step_tables.h"

namespace laptime::inline collect::inline steps {

// One step, or the sum of several.
struct TimedStep {
  std::string_view kind;
  std::int64_t count = 1;
  bool begins_run = false;  // the step before it, if any, is long ago
  Nanos start = 0;
  Nanos end = 0;
  Nanos wall = 0;  // without other steps that lie in between
  std::array<std::optional<Nanos>, kStepPartKeys.size()> parts{0, std::nullopt, 0, 0, 0};
  std::optional<std::int64_t> samples;
  std::optional<std::int64_t> tokens;
  std::optional<double> flops;  // of the forward pass, until the step has ended
  std::string_view precision;
  bool on_gpu = false;

  std::optional<Nanos>& operator[](StepPart part) { return parts[static_cast<std::size_t>(part)]; }
  // An amount stays known only if both know it.
  void add(const TimedStep& later);
};

// The outermost call of a module that has parameters.
struct ForwardCall {
  const void* module = nullptr;
  bool has_gradients = false;
  bool is_training = false;  // the module's mode
  bool was_trained = false;  // the module has been called with gradients
  std::optional<std::int64_t> samples;
  std::optional<std::int64_t> tokens;
  std::optional<double> flops;
  std::string_view precision;
  bool on_gpu = false;
};

class StepClock {
 public:
  explicit StepClock(std::function<void(const TimedStep&)> take) : take_(std::move(take)) {}

  void note_optimizer() { has_optimizer_ = true; }
  bool has_optimizer() const { return has_optimizer_; }

  // Each is told once it has ended.
  void load(Nanos from, Nanos to, bool has_batch = true);
  void forward(const ForwardCall& call, Nanos from, Nanos to);
  void backward(Nanos from, Nanos to);
  void update(Nanos to, const void* optimizer = nullptr);
  void checkpoint(Nanos from, Nanos to);
  void token(Nanos to, bool is_first);

  // For a framework that names its steps itself. `count` are run in one call.
  void begin_named(Nanos now);
  void end_named(std::string_view kind, Nanos now, std::int64_t count, std::optional<std::int64_t> samples);

  // Ends the step under way, as at a cell's end.
  void finish();

 private:
  struct Batch {
    TimedStep step;
    std::optional<Nanos> first_call;
    const void* first_module = nullptr;
    StepPart last_part = StepPart::kCheckpoint;
    std::int64_t first_modules_calls = 0;
    std::vector<const void*> optimizers;
    bool is_loaded = false;
    bool has_forward = false;
    bool has_gradients = false;
    bool is_training = false;
    bool is_validation = false;
    bool has_backward = false;
    bool is_complete = false;  // it has had its update, its token or its name
  };

  // A model's second call on one batch is a prefill of its own if a token follows.
  struct RepeatedCall {
    Batch before;
    ForwardCall call;
    Nanos from = 0;
    Nanos to = 0;
  };

  void add(StepPart part, Nanos from, Nanos to);
  bool ends_batch(const ForwardCall& call) const;
  void end_batch();
  void accumulate(Batch batch);
  void end_training_step();
  void emit_trained();
  void emit(TimedStep step, std::string_view kind);

  std::function<void(const TimedStep&)> take_;
  Batch batch_;
  std::optional<RepeatedCall> repeated_;
  std::optional<Batch> trained_;      // the last step, which another optimizer's may still join, as in a GAN
  std::optional<Batch> accumulated_;  // the earlier batches of a training step
  std::int64_t backward_passes_ = 0;  // among those
  std::optional<Nanos> last_end_;
  std::array<const void*, 8> recent_optimizers_{};  // of the last updates
  Nanos last_wall_ = 0;
  std::int64_t batches_in_run_ = 0;
  bool has_updated_ = false;  // since `finish`
  const void* last_evaluated_ = nullptr;
  bool has_optimizer_ = false;
  bool is_named_ = false;
};

}  // namespace laptime::inline collect::inline steps
