// Reads a thread's chain of frames while the thread runs on.
//
// A read takes a few microseconds, in which calls may begin and end, so one read can show a stack that never was. A
// stack counts as whole once two reads agree on all its callers. The first read chooses the innermost frame, and only
// reads with that frame may confirm it. Else the repetition would favour long calls over short ones. If none does, the
// stack is torn: its inner frames are dropped, and the outer ones, on which the reads agree, are kept.
#pragma once

#include <vector>

#include "collect/stacks/python_layout.h"

namespace laptime::inline collect::inline stacks {

// Of a deeper stack, the outer frames are lost.
inline constexpr std::size_t kLongestChain = 4096;
// From this value on, a frame only marks where C has called Python.
inline constexpr std::uint8_t kFirstOwnerWithoutCode = 3;

struct RawFrame {
  Address frame = 0;
  Address code = 0;
  Address instruction = 0;
  std::uint32_t bytecode_copy = 0;

  bool operator==(const RawFrame&) const = default;
};

struct FrameChain {
  std::vector<RawFrame> frames;  // innermost first
  bool is_torn = false;
  bool is_cut = false;
};

// A thread state of the interpreter's.
struct PythonThread {
  Address state = 0;
  std::vector<Address> pages;  // that its last walk touched
};

// 0 if it runs no Python code.
Address innermost_frame(PageSnapshot& memory, const PythonLayout& layout, Address thread_state);

FrameChain read_frame_chain(PageSnapshot& memory, const PythonLayout& layout, PythonThread& thread);

// Since 3.14 a frame's references have flags in their low bits.
inline Address without_tag(Address reference) { return reference & ~Address{3}; }

}  // namespace laptime::inline collect::inline stacks
