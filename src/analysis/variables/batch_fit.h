// Splits a device's memory after a failed allocation, and estimates the largest batch that would fit.
//
// Memory is a fixed part plus a part for each sample. The fixed part is all that is in use, less the failed step's
// tensors and an older traceback's, plus the gradients and the optimizer's state that are still to come. A block of
// layers that had finished costs what it was seen to keep, and so does its like further on. The others are estimated.
#pragma once

#include "analysis/variables/allocation_failure.h"
#include "analysis/variables/layer_sizes.h"
#include "format/census.h"

namespace laptime::inline analysis::inline variables {

// The names of the census's layers that are none of the model's.
inline constexpr std::string_view kInputLayer = "(input)", kCastWeightsLayer = "(cast weights)";

struct OptimizerFacts {
  std::string classes;
  std::string options;       // those that are on, with spaces between
  double stateless_bytes{};  // of the trained parameters that have no state yet
};

struct FailedStep {
  ModelShape model;  // without an input if the batch is unknown
  std::string why_unknown;
  bool is_training = false;
  bool is_checkpointed = false;
  bool hides_activations = false;  // which then count as other
  double trained_bytes = 0;
  double largest_parameter_bytes = 0;
  double missing_gradient_bytes = 0;
  std::vector<OptimizerFacts> optimizers;
  double cache_values = 0;  // in one sample's KV cache, when it is full
};

struct DeviceRoom {
  std::string device;
  double used_bytes = 0;
  double capacity_bytes = 0;   // that `used_bytes` may reach
  double cached_bytes = 0;     // free in PyTorch's allocator, beside `used_bytes`
  double free_heap_bytes = 0;  // free in malloc's heap, and a part of `used_bytes`
};

using NamedBytes = std::vector<std::pair<std::string, double>>;

struct MemorySplit {
  double parameters = 0;
  double gradients = 0;
  double optimizer = 0;
  double activations = 0;
  double kv_cache = 0;
  double other = 0;
  NamedBytes blocks;  // of the activations, the largest first
  // Parts of `other`.
  double older_traceback = 0;
  double in_variables = 0;  // that the step does not use
  NamedBytes variables;     // the largest first
  // The part of the KV cache that the next try would not hold from its start.
  double step_cache = 0;
  std::vector<const Holder*> step_variables;  // such as the loss, which keep its tensors as the traceback does
};

struct BatchFit {
  double coming_gradients = 0;
  double coming_optimizer = 0;
  double fixed_bytes = 0;  // with those two
  // Empty where the batch is unknown.
  std::optional<std::int64_t> batch;
  std::optional<double> sample_bytes;
  std::optional<std::int64_t> largest;  // 0 is known without the batch, if the fixed part is too large
  std::optional<std::int64_t> largest_without_variables;
};

MemorySplit split_memory(const Census& census, const DeviceRoom& room);
BatchFit fit_batch(const FailedStep& step, const MemorySplit& split, const DeviceRoom& room,
                   const AllocationFailure& failure);

}  // namespace laptime::inline analysis::inline variables
