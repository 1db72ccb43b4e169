// Recognises what a compiler has made of a loop that depends on data: checks before it, an unrolled loop and a
// remainder.
#pragma once

#include "ptx/program.h"

namespace laptime::ptx {

// The branch that stands for the loop in messages.
const Instruction& test_of(const Routine& routine, int loop);
// It also has a way out that doesn't depend on data.
bool has_known_bound(const Routine& routine, int loop);
// How many trips of the source's loop are in one of this. 0 for the remainder of an unrolled loop.
int unrolling_of(const Routine& routine, int loop);
// Whether a trip does nothing more after the branch that leads here.
bool leads_to_header(const Routine& routine, int block, int loop);
// For a check that belongs to a loop's statement, the successor on the way to the main loop. Else kNone.
int way_into_loop(const Routine& routine, int block);
// Where a block that only jumps leads to.
int past_jumps(const Routine& routine, int block);

}  // namespace laptime::ptx
