#include "analysis/stacks/waits.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/stacks/mpi_calls.h"
#include "base/text.h"

namespace laptime::inline analysis::inline stacks {
namespace {

using Frames = std::span<const SnapshotFrame>;

// Those below the user's line, or all of its own.
Frames called_frames(const SnapshotThread& thread) {
  const Frames own = own_frames(thread);
  return {own.begin(), std::ranges::find_if(own, &SnapshotFrame::is_users)};
}

bool is_in_files(Frames frames, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(frames, [&](const SnapshotFrame& frame) { return holds_any(frame.file, parts); });
}

bool is_in_function(Frames frames, std::string_view function) {
  return std::ranges::count(frames, function, &SnapshotFrame::function) > 0;
}

// Under Yama the kernel doesn't tell.
bool names_timeout(const SnapshotThread& thread) {
  const SnapshotFrame* line = users_frame(thread);
  const Frames called = called_frames(thread);
  if (line == nullptr) return false;
  const auto has_argument = [&](std::string_view method) {
    const std::size_t at = line->code.rfind(fmt::format("{}(", method));
    return !called.empty() && called.back().function.ends_with(method) && at != std::string::npos &&
           !std::string_view(line->code).substr(at + method.size() + 1).starts_with(')');
  };
  return holds_any(line->code, {"timeout", ".get(True,"}) || has_argument(".wait") || has_argument(".join") ||
         has_argument(".poll") || has_argument(".result");
}

// Its native threads do the work, or a signal's handler ends the wait.
bool is_serving(const SnapshotThread& thread, const SnapshotProcess& process) {
  const SnapshotFrame* line = users_frame(thread);
  if (line == nullptr || &thread != process.main_thread()) return false;
  const std::string code = lower_case(line->code);
  return holds_any(code, {"serve(", "server.wait(", "_forever(", "_termination(", "mainloop("}) ||
         (holds_any(code, {".wait()"}) && holds_any(code, {"stop", "shutdown", "exit", "quit", "terminat"}));
}

// Python is ending, and waits for the threads and processes that are no daemons.
bool is_exiting(Frames frames) {
  return !frames.empty() && (frames.back().function == "_shutdown" || frames.back().function == "_exit_function");
}

// A shell's children count as its own.
// NOLINTNEXTLINE(misc-no-recursion): to a bounded depth
bool has_only_stuck_children(const SnapshotProcess& parent, const StackSnapshot& snapshot, int depth = 0) {
  constexpr int kMostShells = 4;
  bool has_any = false;
  for (const SnapshotProcess& child : snapshot.processes) {
    if (child.parent != parent.pid || child.host != parent.host || child.threads.empty()) continue;
    const ThreadWait wait = child.threads.front().wait;
    // Python's threads speak for themselves.
    const bool is_stuck =
        !child.python.empty() || wait == ThreadWait::kPipeWrite || wait == ThreadWait::kStopped ||
        (wait == ThreadWait::kChild && depth < kMostShells && has_only_stuck_children(child, snapshot, depth + 1));
    if (!is_stuck && wait != ThreadWait::kPipeRead) return false;
    has_any |= is_stuck;
  }
  return has_any;
}

bool has_parent_in(const SnapshotProcess& process, const StackSnapshot& snapshot) {
  return std::ranges::any_of(snapshot.processes, [&](const SnapshotProcess& other) {
    return other.pid == process.parent && other.host == process.host && !other.python.empty();
  });
}

// On a descriptor, or for a child's end.
bool waits_within_program(const SnapshotThread& thread, const SnapshotProcess& process, const StackSnapshot& snapshot) {
  const Frames called = called_frames(thread);
  const Frames leaf = called.first(std::min<std::size_t>(called.size(), 2));
  if (is_in_function(called, "Listener.accept")) return users_frame(thread) == nullptr;
  if (is_in_files(leaf, {"/multiprocessing/", "/loky/"})) {
    return is_in_files(called, {"/queues.py"}) || has_parent_in(process, snapshot) ||
           has_only_stuck_children(process, snapshot) || users_frame(thread) == nullptr;
  }
  if (thread.wait == ThreadWait::kPipeWrite && has_parent_in(process, snapshot)) return true;
  const bool is_for_child = (thread.wait != ThreadWait::kInput && thread.wait != ThreadWait::kTimedInput) ||
                            is_in_files(leaf, {"/subprocess.py"});
  // A read from a pipe may also be one of the standard input.
  const bool may_be_outside = thread.wait == ThreadWait::kPipeRead && users_frame(thread) != nullptr &&
                              holds_any(users_frame(thread)->code, {"stdin", "input("});
  return is_for_child && !may_be_outside && has_only_stuck_children(process, snapshot);
}

}  // namespace

Frames own_frames(const SnapshotThread& thread) {
  return {thread.frames.begin(), std::ranges::find(thread.frames, "BaseProcess._bootstrap", &SnapshotFrame::function)};
}

const SnapshotFrame* users_frame(const SnapshotThread& thread) {
  const std::size_t depth = called_frames(thread).size();
  return depth < own_frames(thread).size() ? &thread.frames[depth] : nullptr;
}

std::string describe_place(Frames frames) {
  constexpr std::size_t kLongest = 60;
  if (frames.empty()) return "an unknown line";
  const auto users = std::ranges::find_if(frames, &SnapshotFrame::is_users);
  const SnapshotFrame& frame = users != frames.end() ? *users : frames.front();
  return fmt::format("line {} of {} ({})", frame.line, clipped(frame.file.substr(frame.file.rfind('/') + 1), kLongest),
                     clipped(frame.code.empty() ? frame.function : frame.code, kLongest));
}

bool is_in_collective(const SnapshotThread& thread) {
  if (thread.wait == ThreadWait::kStopped || thread.frames.empty()) return false;
  const SnapshotFrame& leaf = thread.frames.front();
  // DistributedDataParallel exchanges gradients inside the backward pass. A thread that waits for NCCL spins at
  // whichever call next waits for the GPU.
  if (!leaf.is_users) {
    return holds_any(leaf.file,
                     {"/torch/distributed/", "/torch/nn/parallel/", "/torch/autograd/", "/torch/cuda/", "/mpi4py/"});
  }
  if (thread.wait == ThreadWait::kRunning && holds_any(leaf.code, {".item()", ".cpu()", ".tolist()"})) return true;
  if (thread.wait == ThreadWait::kSleep && holds_any(leaf.code, {"sleep("})) return false;
  return calls_mpi(leaf.code);
}

bool may_spin_without_gpu(const SnapshotThread& thread) {
  return !thread.frames.empty() &&
         (thread.frames.front().is_users ? !holds_any(thread.frames.front().code, {".item()", ".cpu()", ".tolist()"})
                                         : holds_any(thread.frames.front().file, {"/distributed_c10d.py", "/mpi4py/"}));
}

bool takes_lock(const SnapshotThread& thread) {
  const SnapshotFrame* line = users_frame(thread);
  return thread.wait == ThreadWait::kLock && line != nullptr && called_frames(thread).size() <= 1 &&
         !names_timeout(thread) && (line->code.starts_with("with ") || holds_any(line->code, {".acquire("}));
}

Outlook outlook_of(const SnapshotThread& thread, const SnapshotProcess& process, const StackSnapshot& snapshot) {
  const SnapshotFrame* line = users_frame(thread);
  const Frames called = called_frames(thread);
  // These wait for their workers in a loop of short naps.
  const bool polls = !called.empty() && (is_in_files(called.first(1), {"/joblib/parallel.py"}) ||
                                         is_in_files(called, {"/torch/utils/data/dataloader.py"}));
  bool is_stuck = false;
  switch (thread.wait) {
    case ThreadWait::kLock:
      is_stuck = true;
      break;
    case ThreadWait::kTimedLock:
      is_stuck = polls || (line == nullptr && !is_in_function(called, "_WorkItem.run"));
      break;
    case ThreadWait::kTimedInput:
      is_stuck = (polls || line == nullptr) && waits_within_program(thread, process, snapshot);
      break;
    case ThreadWait::kSleep:
      is_stuck = polls && called.front().file.ends_with("/parallel.py");
      break;
    case ThreadWait::kChild:
    case ThreadWait::kPipeRead:
    case ThreadWait::kPipeWrite:
    case ThreadWait::kInput:
      is_stuck = waits_within_program(thread, process, snapshot);
      break;
    case ThreadWait::kStopped:
      is_stuck = has_parent_in(process, snapshot);
      break;
    default:
      break;
  }
  if (!is_stuck || names_timeout(thread) || is_serving(thread, process) || is_in_function(called, "Timer.run"))
    return Outlook::kWillGoOn;
  return line != nullptr || is_exiting(called) ? Outlook::kStuck : Outlook::kIdle;
}

std::string_view describe_wait(ThreadWait wait) {
  constexpr auto kWords = std::to_array<std::string_view>(
      {"runs", "waits", "waits for a lock, a queue or a thread", "waits with a timeout", "sleeps",
       "waits for a child process", "waits to read from a pipe", "waits to write to a full pipe", "waits for input",
       "waits for storage", "is stopped", "waits for input"});
  static_assert(kWords.size() == kThreadWaitKeys.size());
  return kWords.at(static_cast<std::size_t>(wait));
}

}  // namespace laptime::inline analysis::inline stacks
