#include <gtest/gtest.h>

#include "analysis/variables/batch_fit.h"

namespace laptime {
namespace {

TEST(AllocationFailure, ReadsEachAllocatorsMessage) {
  const auto native = parse_allocation_failure(
      "Caught OutOfMemoryError in replica 0 on device 0.\nCUDA out of memory. Tried to allocate 1.50 GiB. GPU 3 has a");
  EXPECT_EQ(native.value_or(AllocationFailure()).gpu, 3);
  EXPECT_EQ(native.value_or(AllocationFailure()).requested_bytes, 1.5 * (1 << 30));
  const auto older = parse_allocation_failure("HIP out of memory. Tried to allocate 20.00 MiB (GPU 1; 7.79 GiB total");
  EXPECT_EQ(older.value_or(AllocationFailure()).gpu, 1);
  const auto async = parse_allocation_failure(
      "Allocation on device 2 would exceed allowed memory. (out of memory)\nCurrently allocated     : 9.00 GiB\n"
      "Requested               : 512 bytes\n");
  EXPECT_EQ(async.value_or(AllocationFailure()).requested_bytes, 512);
  const auto absurd = parse_allocation_failure("CUDA out of memory. Tried to allocate more than 1EB memory.");
  EXPECT_TRUE(absurd && absurd->on_gpu && !absurd->gpu && !absurd->requested_bytes);
  EXPECT_FALSE(parse_allocation_failure("the shapes don't match, and nothing is out of memory"));
}

// Four layers of 1,000 by 1,000, and a batch of 1,000 that has failed in the third.
FailedStep four_dense_layers() {
  FailedStep step{.model = {.input = {1000, 1000}, .on_gpu = true}, .is_training = true};
  for (const char* name : {"0", "1", "2", "3"}) {
    step.model.modules.push_back({.name = name,
                                  .classes = "Linear",
                                  .weights = {{1000, 1000}},
                                  .is_trained = true,
                                  .is_finished = step.model.modules.empty()});
  }
  step.trained_bytes = step.missing_gradient_bytes = 16e6;
  step.largest_parameter_bytes = 4e6;
  return step;
}

TEST(BatchFit, LayersAheadCostWhatTheirLikeWasSeenToKeep) {
  FailedStep step = four_dense_layers();
  step.optimizers = {{"SGD Optimizer", "lr momentum", 16e6}};
  const MemorySplit split{
      .parameters = 16e6, .activations = 84e6, .blocks = {{"0", 40e6}, {"1", 40e6}, {"(input)", 4e6}}};
  const BatchFit fit = fit_batch(step, split, {"cuda:0", 100e6, 110e6}, {true, 0, 40e6});
  EXPECT_EQ(fit.fixed_bytes, 48e6);
  // The input, four layers, and three tensors for the loss.
  EXPECT_EQ(fit.sample_bytes, 4e3 + 4 * 40e3 + 3 * 4e3);
  EXPECT_EQ(fit.largest, static_cast<int>(0.85 * (110e6 - 52e6) / 176e3));
}

TEST(BatchFit, StateThatIsStillToComeCanLeaveRoomForNothing) {
  FailedStep step = four_dense_layers();
  step.optimizers = {{"AdamW Adam Optimizer", "lr", 16e6}};
  const BatchFit fit =
      fit_batch(step, {.parameters = 16e6, .other = 30e6, .in_variables = 30e6}, {"cuda:0", 46e6, 90e6}, {});
  EXPECT_EQ(fit.coming_optimizer, 32e6);
  EXPECT_EQ(fit.largest, 0);
  EXPECT_GT(fit.largest_without_variables, 0);
}

}  // namespace
}  // namespace laptime
