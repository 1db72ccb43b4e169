// What each of a process's blocks is to its model.
//
// A model and its optimizer name their own storages. The other tensors are known by where they come and go: an
// activation is made in a module or freed by the backward pass, a gradient is made by that pass and outlives it, and an
// optimizer's state is made in its step and outlives that.
#pragma once

#include <set>
#include <unordered_map>
#include <vector>

#include "store/allocation_log.h"
#include "store/sources.h"

namespace laptime::inline analysis::inline memory {

class TensorRoles {
 public:
  TensorRoles(const AllocationLog& log, const Sources& sources);

  TensorRole of(const LiveBlock& block) const;
  // A storage that was named counts with its own size, since all of its like are named too.
  double full_bytes(const LiveBlock& block) const {
    return static_cast<double>(is_named_[block.number] ? block.allocation.bytes : block.allocation.weight);
  }
  // The blocks without a sample that are taken to have been there from the start: all until a model is deleted.
  const std::vector<LiveBlock>& found() const { return found_; }
  bool is_backdated(const LiveBlock& block) const {
    return block.allocation.allocator == Allocator::kFound && block.number < first_later_;
  }
  bool has_tensors() const { return has_tensors_; }

 private:
  // Of the tensors that one line of a model makes.
  struct Growth {
    std::int64_t last_block = 0;  // while it lives
    std::int64_t last_bytes = 0;
    std::int64_t times = 0;
    bool feeds_backward = false;
  };

  void add(const BlockEvent& event, const LiveBlock& block);

  std::vector<TensorRole> roles_;  // these two by the block's number
  std::vector<bool> is_named_;
  std::vector<LiveBlock> found_;
  std::unordered_map<std::uint64_t, Growth> growth_;  // by stack and scope
  std::set<StackId> cache_stacks_;
  std::size_t first_later_ = SIZE_MAX;
  bool has_tensors_ = false;
};

}  // namespace laptime::inline analysis::inline memory
