#include "analysis/variables/batch_fit.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include "base/text.h"

namespace laptime::inline analysis::inline variables {
namespace {

// Of the room for samples. The rest is for fragmentation and the libraries' workspaces.
constexpr double kUsableShare = 0.85;
// glibc maps larger blocks one by one. Smaller ones lie in its heap, where aligned blocks leave up to half as holes.
constexpr double kLargestHeapBlock = 32 << 20, kUsableHeapShare = 0.5;
// For the calls in `forward` that no module shows.
constexpr double kUnseenFactor = 1.15;

NamedBytes largest_bytes_first(const std::map<std::string, double>& sums) {
  NamedBytes list(sums.begin(), sums.end());
  std::ranges::stable_sort(list, std::greater(), &NamedBytes::value_type::second);
  return list;
}

double bytes_of_block(const MemorySplit& split, std::string_view name) {
  const auto found = std::ranges::find(split.blocks, name, &NamedBytes::value_type::first);
  return found == split.blocks.end() ? 0 : found->second;
}

// How many tensors of a parameter's size it keeps. One that is unknown is taken for Adam.
double states_of_optimizer(const OptimizerFacts& optimizer) {
  const auto is = [&](const char* name) { return lists(optimizer.classes, name); };
  const auto with = [&](const char* option) { return lists(optimizer.options, option) ? 1.0 : 0.0; };
  if (is("SGD")) return with("momentum");
  if (is("RMSprop")) return 1 + with("momentum") + with("centered");
  if (is("Adafactor")) return with("beta1");
  if (is("Adagrad") || is("ASGD") || is("Muon") || is("Lion")) return 1;
  return 2 + with("amsgrad");
}

// The peak of one sample. The backward pass frees each block as it goes, so a block's gradients meet only what the
// blocks up to it keep.
double training_peak(const FailedStep& step, const MemorySplit& split, const std::vector<BlockSize>& blocks) {
  const double batch = step.model.input.front();
  double kept = (split.activations - bytes_of_block(split, kCastWeightsLayer)) / batch;
  for (const BlockSize& block : blocks) kept -= bytes_of_block(split, block.name) / batch;
  kept = std::max(kept, 0.0);
  double peak = kept;
  for (const BlockSize& block : blocks) {
    const auto is_twin = [&](const BlockSize& other) {
      return other.is_finished && other.classes == block.classes && other.kept == block.kept;
    };
    const auto twin =
        block.is_finished ? blocks.begin() + (&block - blocks.data()) : std::ranges::find_if(blocks, is_twin);
    const double seen = bytes_of_block(split, block.name) / batch;
    double recomputed = 0;
    if (step.is_checkpointed && std::ranges::count(blocks, block.classes, &BlockSize::classes) > 1) {
      kept += block.output;
      recomputed = block.kept * kUnseenFactor;
    } else if (twin != blocks.end() && !step.is_checkpointed) {
      kept += bytes_of_block(split, twin->name) / batch;
    } else {
      kept += std::max(block.kept * kUnseenFactor, seen);
    }
    peak = std::max(peak, kept + recomputed + block.backward);
  }
  return peak + split.step_cache / batch;
}

double inference_peak(const FailedStep& step, const MemorySplit& split, const std::vector<BlockSize>& blocks) {
  double peak = 0;
  for (const BlockSize& block : blocks) peak = std::max(peak, block.forward * kUnseenFactor);
  const double batch = step.model.input.front();
  return peak + bytes_of_block(split, kInputLayer) / batch +
         std::max(split.step_cache / batch, step.cache_values * step.model.element_bytes);
}

double usable_share(const ModelShape& model, const std::vector<BlockSize>& blocks, double samples) {
  double all = 0;
  double in_heap = 0;
  for (const BlockSize& block : blocks) {
    all += block.kept + block.output;
    if (block.largest * samples * kUsableHeapShare < kLargestHeapBlock) in_heap += block.kept + block.output;
  }
  return model.on_gpu || all == 0 ? kUsableShare : std::lerp(kUsableShare, kUsableHeapShare, in_heap / all);
}

void add_step_variables(const Census& census, const std::map<std::uint32_t, double>& held, const DeviceRoom& room,
                        MemorySplit& split) {
  for (const auto& [holder, bytes] : held) {
    if (census.holders[holder].kind == Holder::Kind::kVariable && bytes >= room.capacity_bytes / 200)
      split.step_variables.push_back(&census.holders[holder]);
  }
}

const Holder* first_holder(const Census& census, const Holding& holding, Holder::Kind kind) {
  const auto found = std::ranges::find(holding.holders, kind, [&](auto one) { return census.holders[one].kind; });
  return found == holding.holders.end() ? nullptr : &census.holders[*found];
}

// A variable, or else an output.
const Holder* naming_holder(const Census& census, const Holding& holding) {
  const Holder* variable = first_holder(census, holding, Holder::Kind::kVariable);
  return variable != nullptr ? variable : first_holder(census, holding, Holder::Kind::kOutput);
}

void add_to_holders(const Holding& holding, const Holder& layer, std::map<std::uint32_t, double>& step_holders) {
  const double bytes = layer.name == kInputLayer ? 0 : static_cast<double>(holding.bytes.allocated());
  for (const std::uint32_t holder : holding.holders) step_holders[holder] += bytes;
}

}  // namespace

MemorySplit split_memory(const Census& census, const DeviceRoom& room) {
  MemorySplit split;
  std::map<std::string, double> blocks;
  std::map<std::string, double> variables;
  std::map<std::uint32_t, double> step_holders;
  for (const Holding& holding : census.holdings) {
    if (holding.device != room.device) continue;
    const auto first = [&](Holder::Kind kind) { return first_holder(census, holding, kind); };
    const auto bytes = static_cast<double>(holding.bytes.allocated());
    const std::string part = holding.group ? census.groups[*holding.group].part : "";
    const Holder* layer = holding.group ? first(Holder::Kind::kLayer) : nullptr;
    const Holder* name = naming_holder(census, holding);
    const bool is_of_step = first(Holder::Kind::kTraceback) != nullptr;
    if (name == nullptr && !is_of_step && first(Holder::Kind::kOlderTraceback) != nullptr) {
      split.older_traceback += bytes;
    } else if (part == "parameters") {
      split.parameters += bytes;
    } else if (part == "gradients") {
      split.gradients += bytes;
    } else if (part == "optimizer state") {
      split.optimizer += bytes;
    } else if (part == "KV cache") {
      split.kv_cache += bytes;
      if (is_of_step || layer != nullptr) split.step_cache += bytes;
    } else if (layer != nullptr) {
      split.activations += bytes;
      blocks[block_of_layer(layer->name)] += bytes;
      add_to_holders(holding, *layer, step_holders);
    } else if (name != nullptr) {
      if (!is_of_step) split.in_variables += bytes;
      variables[name->name] += bytes;
    }
  }
  add_step_variables(census, step_holders, room, split);
  split.blocks = largest_bytes_first(blocks);
  split.variables = largest_bytes_first(variables);
  const double named = split.parameters + split.gradients + split.optimizer + split.activations + split.kv_cache;
  split.other = std::max(room.used_bytes - named, split.older_traceback + split.in_variables);
  return split;
}

BatchFit fit_batch(const FailedStep& step, const MemorySplit& split, const DeviceRoom& room,
                   const AllocationFailure& failure) {
  BatchFit fit;
  if (step.hides_activations) return fit;
  const double cast = bytes_of_block(split, kCastWeightsLayer);
  const double present = split.parameters + split.gradients + split.optimizer + split.kv_cache - split.step_cache +
                         split.other - split.older_traceback;
  double update = 0;  // what an optimizer's step needs for a moment, when the activations are gone
  if (step.is_training) {
    fit.coming_gradients = step.missing_gradient_bytes;
    for (const OptimizerFacts& optimizer : step.optimizers) {
      fit.coming_optimizer += states_of_optimizer(optimizer) * optimizer.stateless_bytes;
      if (!lists(optimizer.classes, "SGD") && !lists(optimizer.options, "fused"))
        update = step.model.on_gpu ? step.trained_bytes : 2 * step.largest_parameter_bytes;
    }
  }
  // A new gradient exists beside the one that it is added to.
  const double passing = step.is_training ? step.largest_parameter_bytes : 0;
  // Of the holes that the step has left in the heap, some will serve again.
  const double lasting = present - room.free_heap_bytes / 2 + fit.coming_gradients + fit.coming_optimizer;
  const double beside_samples = lasting + passing + (cast > 0 ? std::max(cast, step.trained_bytes / 2) : 0);
  fit.fixed_bytes = lasting + update;
  if (fit.fixed_bytes > room.capacity_bytes) fit.largest = 0;
  const std::vector<BlockSize> blocks = estimate_blocks(step.model);
  if (blocks.empty() || step.model.input.front() < 1) return fit;

  const double batch = step.model.input.front();
  // Whatever the layers suggest, this batch did not fit.
  const double asked = split.activations - cast + split.step_cache + failure.requested_bytes.value_or(0);
  const double refused = room.capacity_bytes - room.cached_bytes - present - cast - split.older_traceback;
  const double by_layers = step.is_training ? training_peak(step, split, blocks) : inference_peak(step, split, blocks);
  const double sample = std::max({by_layers, asked / batch, refused / batch, 1.0});
  const auto largest_with = [&](double freed) -> std::int64_t {
    if (fit.fixed_bytes - freed > room.capacity_bytes) return 0;
    const double samples = (room.capacity_bytes + freed - beside_samples) / sample;
    // The margins alone are no reason to say that nothing fits.
    return std::llround(
        std::clamp(std::floor(samples * usable_share(step.model, blocks, samples)), samples >= 1 ? 1.0 : 0.0, batch));
  };
  fit.batch = std::llround(batch);
  fit.sample_bytes = sample;
  fit.largest = largest_with(0);
  if (fit.largest == fit.batch && split.older_traceback < 0.01 * room.capacity_bytes) fit.largest = *fit.batch - 1;
  fit.largest_without_variables = largest_with(split.in_variables);
  return fit;
}

}  // namespace laptime::inline analysis::inline variables
