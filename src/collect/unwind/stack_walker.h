// Finds the native frames in a copy of a stack, segment by segment.
//
// libdw does the unwinding, and each of its steps is checked. The hottest code of all has no unwind tables, or wrong
// ones: oneDNN's generated kernels, and OpenBLAS's in assembly. There the walk goes on by stack scanning, as in
// Breakpad. A word counts as the missing return address only if it follows a call, and if unwinding from it arrives
// exactly in the interpreter's frame that ends the segment, or at the thread's start.
#pragma once

#include <span>
#include <vector>

#include "collect/unwind/dwarf_unwinder.h"
#include "collect/unwind/known_callers.h"

namespace laptime::inline collect::inline unwind {

struct StackWalk {
  std::vector<WalkedFrame> frames;  // the innermost first
  std::size_t whole_segments = 0;   // a thread without Python has one, which ends at its start
  bool has_met_unknown_code = false;
};

class StackWalker {
 public:
  StackWalker(DwarfUnwinder& unwinder, Symbolizer& code) : unwinder_(&unwinder), code_(&code) {}

  // `interpreter` is any address in its code.
  const StackWalk& walk(const StackCopy& stack, std::span<const StackSegment> segments, Address interpreter);
  // When other files are loaded.
  void forget_callers() { known_.clear(); }

 private:
  std::size_t all_segments() const { return std::max<std::size_t>(segments_.size(), 1); }
  bool is_finished() const { return walk_.whole_segments >= all_segments(); }
  // From the last frame, which has these registers.
  void follow(const Registers& registers);
  // False if the walk ends or breaks there.
  bool take_step(const UnwindStep& step);
  bool ends_segment(const UnwindStep& step) const;
  bool is_in_file(const CodePlace& place) const;
  bool may_return_to(const CodePlace& place) const;
  // These three give true once another segment is whole, and else change nothing.
  bool scan(bool needs_matching_call);
  bool resume_at(Address slot, Address return_address);
  bool try_registers(const Registers& registers, Address slot);

  DwarfUnwinder* unwinder_;
  Symbolizer* code_;
  const StackCopy* stack_ = nullptr;
  std::span<const StackSegment> segments_;
  const CodeFile* interpreter_ = nullptr;
  StackWalk walk_;
  KnownCallers known_;
  int tries_left_ = 0;
};

}  // namespace laptime::inline collect::inline unwind
