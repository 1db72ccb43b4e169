#pragma once

#include <vector>

#include "analysis/profile/sample_summary.h"

namespace laptime::inline report {

// Copies stacks into the tree of a flame graph: the user's lines by their text, libraries by their package, and without
// the frames that only pass a call on.
class ShownNodes {
 public:
  ShownNodes(const CallTree& stacks, const SourceFiles& files, CallTree& shown);

  NodeId operator[](NodeId node);
  // `original` is a node of the stacks.
  NodeId child(NodeId shown, NodeId original);

 private:
  const CallTree* stacks_;
  const SourceFiles* files_;
  CallTree* shown_;
  // 0 is not yet known.
  std::vector<FrameId> frames_;
  std::vector<NodeId> nodes_;
};

}  // namespace laptime::inline report
