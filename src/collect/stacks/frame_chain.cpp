#include "collect/stacks/frame_chain.h"

#include <algorithm>
#include <ranges>

namespace laptime::inline collect::inline stacks {
namespace {

constexpr int kMostReads = 12;

struct Walk {
  Address top = 0;
  std::vector<RawFrame> frames;
  bool is_broken = false;
  bool is_cut = false;
};

Walk walk_frames(PageSnapshot& memory, const PythonLayout& layout, PythonThread& thread) {
  memory.take(thread.pages);
  Walk walk{innermost_frame(memory, layout, thread.state)};
  // Brent's cycle detection: the mark moves up at each power of two.
  Address mark = 0;
  Address frame = walk.top;
  for (std::size_t step = 1; frame != 0 && step <= kLongestChain; ++step) {
    const auto owner = memory.load<std::uint8_t>(frame + layout.frame.owner);
    const auto previous = memory.load<Address>(frame + layout.frame.previous);
    walk.is_broken = !owner || !previous || frame == mark;
    if (walk.is_broken) break;
    if (owner < kFirstOwnerWithoutCode) {
      const PythonLayout::Offset copy = layout.frame.bytecode_copy;
      walk.frames.push_back({frame, without_tag(memory.load<Address>(frame + layout.frame.code).value_or(0)),
                             memory.load<Address>(frame + layout.frame.instruction).value_or(0),
                             copy != 0 ? memory.load<std::uint32_t>(frame + copy).value_or(0) : 0});
    }
    if (std::has_single_bit(step)) mark = frame;
    frame = previous.value_or(0);
  }
  walk.is_cut = frame != 0 && !walk.is_broken;
  thread.pages = memory.used();
  return walk;
}

// How many of the outer frames are the same calls. Only the innermost of them may have moved to another instruction.
std::size_t shared_depth(const Walk& one, const Walk& other) {
  if (one.is_broken || other.is_broken) return 0;
  const auto [ours, theirs] =
      std::ranges::mismatch(one.frames | std::views::reverse, other.frames | std::views::reverse);
  const bool has_moved = ours != one.frames.rend() && theirs != other.frames.rend() && ours->frame == theirs->frame &&
                         ours->code == theirs->code;
  return static_cast<std::size_t>(ours - one.frames.rbegin()) + (has_moved ? 1 : 0);
}

bool confirms(const Walk& later, const Walk& earlier) {
  return !later.is_broken && !earlier.is_broken && later.frames.size() == earlier.frames.size() &&
         shared_depth(later, earlier) == later.frames.size();
}

}  // namespace

Address innermost_frame(PageSnapshot& memory, const PythonLayout& layout, Address thread_state) {
  const Address pointer = memory.load<Address>(thread_state + layout.thread.frame).value_or(0);
  if (!layout.thread.frame_in_cframe || pointer == 0) return pointer;
  return memory.load<Address>(pointer + *layout.thread.frame_in_cframe).value_or(0);
}

FrameChain read_frame_chain(PageSnapshot& memory, const PythonLayout& layout, PythonThread& thread) {
  std::vector<Walk> candidates{walk_frames(memory, layout, thread)};
  std::vector<RawFrame> outer;
  for (int reads = 1; reads < kMostReads; ++reads) {
    Walk walk = walk_frames(memory, layout, thread);
    for (Walk& candidate : candidates) {
      if (walk.top == candidate.top && confirms(walk, candidate))
        return {.frames = std::move(candidate.frames), .is_cut = candidate.is_cut};
    }
    const Walk& first = candidates.front();
    if (const std::size_t depth = shared_depth(first, walk); depth > outer.size())
      outer.assign(first.frames.end() - static_cast<std::ptrdiff_t>(depth), first.frames.end());
    // A broken read has chosen nothing.
    if (first.is_broken) candidates.clear();
    if (candidates.empty() || walk.top == candidates.front().top) candidates.push_back(std::move(walk));
  }
  return {std::move(outer), /*is_torn=*/true};
}

}  // namespace laptime::inline collect::inline stacks
