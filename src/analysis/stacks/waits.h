// What a thread's stack and its wait say about whether the wait can end.
#pragma once

#include <span>

#include "format/stack_snapshot.h"

namespace laptime::inline analysis::inline stacks {

// Without those that a forked worker has inherited.
std::span<const SnapshotFrame> own_frames(const SnapshotThread& thread);
// Such as "line 4 of In[3] (x = merge(a, b))", for the innermost of the user's frames, or else the innermost.
std::string describe_place(std::span<const SnapshotFrame> frames);
// The innermost of its own that is the user's, or null.
const SnapshotFrame* users_frame(const SnapshotThread& thread);

// It is in an operation that other ranks have to join.
bool is_in_collective(const SnapshotThread& thread);
// Of a thread in a collective: it is MPI's, which spins as it waits. Anything else that uses a core without a GPU
// computes.
bool may_spin_without_gpu(const SnapshotThread& thread);
// The user's own line takes a lock.
bool takes_lock(const SnapshotThread& thread);

enum class Outlook : std::uint8_t {
  kStuck,     // only the program's other threads or processes can end its wait
  kWillGoOn,  // a timer or the world outside can, or it is not known to wait
  kIdle,      // a library's thread that has nothing to do
};
Outlook outlook_of(const SnapshotThread& thread, const SnapshotProcess& process, const StackSnapshot& snapshot);

// Such as "waits for a lock".
std::string_view describe_wait(ThreadWait wait);

}  // namespace laptime::inline analysis::inline stacks
