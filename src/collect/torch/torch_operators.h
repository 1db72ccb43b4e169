// Records PyTorch's operators, on whichever thread they run.
//
// ATen's and autograd's operators nest, and go onto their thread's OperatorStack. Any other may end on another thread
// than it began on, as a collective does, and so carries its span in PyTorch's context.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "collect/counters/counter_set.h"
#include "collect/sampler/profile_file.h"
#include "collect/torch/torch_abi.h"

namespace laptime::inline collect::torch {

// Gives the layer whose code the calling thread runs, as a span's scope, or null. The text lasts as long as the finder.
using LayerFinder = std::function<const std::string*()>;

// Has `abi` learn from the operator that `run` makes on the calling thread. False if that fails.
bool learn_from(Abi& abi, const KnownOperator& known, const std::function<void()>& run);

// Replaces the file before, if any. `abi` must last for good. Any counters are read at each operator's ends.
void record_operators(const Abi& abi, std::shared_ptr<ProfileFile> file, LayerFinder find_layer,
                      std::weak_ptr<const CounterSet> counters);
// While a GPU's profiler runs, no operator is folded, since launches are tied to them by their times. From any thread.
void keep_operators_times(bool keeps);
// Whether an operator that is recorded, forward or backward, is under way on the calling thread.
bool is_in_operator();
// From any thread. A forked child has stopped.
void stop_recording_operators();

}  // namespace laptime::inline collect::torch
