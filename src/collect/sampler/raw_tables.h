// The rows in which a profiled process hands its samples to the monitor. They hold addresses and bytes of the stack, so
// the monitor writes none of them: collect/unwind/sample_resolver.h turns them into the recording's rows.
#pragma once

#include <cstdint>

#include "collect/sampler/own_memory.h"
#include "format/definitions.h"

namespace laptime::inline collect::inline sampler {

// A stretch of native frames that a Python frame has called.
struct StackSegment {
  static constexpr std::int64_t kHidden = -1;

  Address end = 0;                 // on the machine stack, in the interpreter's frame that runs its caller
  std::int64_t python_frames = 0;  // of the sample's stack, those that lie inside it; or kHidden, as its caller is
};

namespace raw_tables {

// The profile's thread, the paths of perf's maps on a line each, and an address in the interpreter, in laptime, and at
// the start of memmove and of memset.
const Schema& landmarks();
// The text of /proc/self/maps, for when the monitor can't read it.
const Schema& mappings();
// More lines in perf's format. Null voids all names so far.
const Schema& generated_code();
// The columns of `stack_samples` that the process knows, the instruction, the segments, the innermost first, and the
// copy of the stack. A thread without Python has no segments.
const Schema& samples();

}  // namespace raw_tables
}  // namespace laptime::inline collect::inline sampler
