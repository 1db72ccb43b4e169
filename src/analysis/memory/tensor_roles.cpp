#include "analysis/memory/tensor_roles.h"

#include "base/text.h"

namespace laptime::inline analysis::inline memory {
namespace {

// A tensor that is still alive has been freed in no activity.
TensorRole role_by_life(ModelActivity allocated, ModelActivity freed) {
  using enum ModelActivity;
  switch (allocated) {
    case kCache:
      return TensorRole::kKvCache;
    case kForward:
      return freed == kScratch ? TensorRole::kOther : TensorRole::kActivation;
    case kBackward:
      return freed == kNone || freed == kOptimizer ? TensorRole::kGradient : TensorRole::kOther;
    case kOptimizer:
      return freed == kOptimizer ? TensorRole::kOther : TensorRole::kOptimizerState;
    default:
      return freed == kBackward ? TensorRole::kActivation : TensorRole::kOther;
  }
}

}  // namespace

TensorRoles::TensorRoles(const AllocationLog& log, const Sources& sources) {
  constexpr std::int64_t kLeastGrowths = 3;
  log.replay(INT64_MAX, [this](const BlockEvent& event, const LiveBlock& block, double) { add(event, block); });
  // A cache that is written by hand is a concatenation, which outgrows and replaces its own last result.
  for (const auto& [key, growth] : growth_) {
    const auto stack = static_cast<StackId>(key >> 32);
    const StackFrame& frame = log.code().frames[stack];
    const Source* source = growth.times >= kLeastGrowths && !growth.feeds_backward && frame.is_users
                               ? sources.latest(log.code().texts[frame.file], INT64_MAX / 2)
                               : nullptr;
    if (source != nullptr && holds_any(line_in(source->code.value_or(""), frame.line), {"cat(", "concatenate("}))
      cache_stacks_.insert(stack);
  }
}

void TensorRoles::add(const BlockEvent& event, const LiveBlock& block) {
  using enum BlockEvent::Kind;
  const BlockEvent& made = block.allocation;
  if (event.kind == kAllocated) {
    roles_.push_back(role_by_life(made.activity, ModelActivity::kNone));
    is_named_.push_back(false);
    has_tensors_ |= made.allocator >= Allocator::kTensor;
    if (is_backdated(block)) found_.push_back(block);
  } else if (event.kind == kLabelled) {
    roles_[block.number] = event.role;
    is_named_[block.number] = true;
  } else if (event.kind == kFreed && !is_named_[block.number]) {
    roles_[block.number] = role_by_life(made.activity, event.activity);
  } else if (event.kind == kFreed && roles_[block.number] == TensorRole::kParameter) {
    first_later_ = std::min(first_later_, roles_.size());
  }
  if (made.activity != ModelActivity::kForward) return;
  Growth& growth = growth_[std::uint64_t{made.stack} << 32 | made.scope];
  if (event.kind == kAllocated) {
    growth.times += static_cast<int>(growth.last_block != 0 && made.bytes > growth.last_bytes);
    growth.last_block = made.block;
    growth.last_bytes = made.bytes;
  } else if (event.kind == kFreed) {
    if (growth.last_block == made.block) growth.last_block = 0;
    growth.feeds_backward |= event.activity == ModelActivity::kBackward;
  }
}

TensorRole TensorRoles::of(const LiveBlock& block) const {
  const bool is_cached = block.allocation.activity == ModelActivity::kForward && !is_named_[block.number] &&
                         cache_stacks_.contains(block.allocation.stack);
  return is_cached ? TensorRole::kKvCache : roles_[block.number];
}

}  // namespace laptime::inline analysis::inline memory
