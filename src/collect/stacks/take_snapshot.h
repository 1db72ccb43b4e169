#pragma once

#include <sys/types.h>

#include "format/stack_snapshot.h"

namespace laptime::inline collect::inline stacks {

// Reads all threads of that process and of its descendants, now. Throws, with the cause, if none can be read.
StackSnapshot take_snapshot(pid_t pid, bool with_native = false);

// Throws unless it is a living process that this user may watch. A thread's id stands for its process.
pid_t checked_process(std::int64_t pid);

// The folder of the recording that watches the process or one of its ancestors, if there is one.
std::optional<std::string> recording_of(pid_t pid);

}  // namespace laptime::inline collect::inline stacks
