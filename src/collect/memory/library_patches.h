// Puts the allocators' hooks into all loaded libraries, and takes them out again. Thread-safe. A forked child inherits
// the hooks, which pass everything on until it begins a profile of its own.
#pragma once

#include "collect/sampler/own_memory.h"

namespace laptime::inline collect::inline memory {

// `interpreter` is any address in its code. False if malloc can't be hooked there, as when another tool has done so.
bool patch_libraries(Address interpreter, bool counts_arenas);
// For those that were loaded since. False once another tool has replaced the interpreter's hooks.
bool patch_new_libraries();
// It leaves the slots that another tool has written since.
void restore_libraries();

}  // namespace laptime::inline collect::inline memory
