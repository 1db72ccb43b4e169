// While an event loop is idle, its thread's stack ends in the selector. What it waits for is on the stacks of its
// suspended tasks, so they share that time.
#pragma once

#include <map>
#include <span>

#include "collect/sampler/profile_stacks.h"

namespace laptime::inline collect::inline sampler {

// The number of shares that each stack gets.
using AwaitShares = std::map<StackId, std::int64_t>;

// Each task that waits for something other than tasks has one share. That of a task without the user's code goes to a
// user's task that waits for tasks, as in `await gather(sleep(1), sleep(2))`. Empty if no task is the user's.
AwaitShares share_among_tasks(std::span<const SuspendedTask> tasks, std::span<const CodeAddress> loop,
                              ProfileStacks& stacks, Nanos now);

}  // namespace laptime::inline collect::inline sampler
