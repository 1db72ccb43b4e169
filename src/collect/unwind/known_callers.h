// Remembers the outer parts of whole stack walks, so that the unwinder is needed only for a stack's new frames.
//
// A program comes back to the same callers, at the same places on its stack. Once a walk meets a known frame at its
// known place, it is enough to see that each of the outer return addresses still lies in its slot.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "collect/sampler/raw_tables.h"
#include "collect/sampler/stack_copy.h"

namespace laptime::inline collect::inline unwind {

struct WalkedFrame {
  Address address = 0;  // of the instruction, or within the call
  Address slot = 0;     // on the stack, just inside the frame
  std::size_t segment = 0;

  bool operator==(const WalkedFrame&) const = default;
};

class KnownCallers {
 public:
  // Of a whole walk. Frames come innermost first.
  void remember(std::span<const WalkedFrame> frames, std::span<const StackSegment> segments);
  // Adds all callers of the last frame, or gives false.
  bool complete(std::vector<WalkedFrame>& frames, std::span<const StackSegment> segments, const StackCopy& stack) const;
  // When other code may be at the same addresses.
  void clear();

 private:
  // A prefix tree, in which 0 is the root.
  struct Node {
    WalkedFrame frame;
    std::size_t caller = 0;
  };

  std::vector<Node> nodes_{1};
  std::unordered_map<std::uint64_t, std::vector<std::size_t>> by_place_;  // by a hash of the frame and the segments
};

}  // namespace laptime::inline collect::inline unwind
