// The Python stacks of all threads of some processes at one moment, read from the processes or from a recording.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "format/thread_wait.h"

namespace laptime::inline format {

struct SnapshotFrame {
  std::string function;
  std::string file;       // or the cell, such as "In[3]"
  std::int64_t line = 0;  // 0 is unknown
  std::string code;       // of the user's lines, where it is known
  bool is_users = false;
  bool is_native = false;  // only as they are shown

  auto operator<=>(const SnapshotFrame&) const = default;
};

// Without a library, it stands for callers that could not be unwound.
struct NativeCall {
  std::string symbol;
  std::string library;
  std::size_t python_frames = 0;  // that lie inside it

  auto operator<=>(const NativeCall&) const = default;
};

struct SnapshotThread {
  std::int64_t id = 0;
  std::string name;
  ThreadWait wait = ThreadWait::kUnknown;
  std::optional<double> still_s;      // for how long it has had this stack
  std::vector<SnapshotFrame> frames;  // innermost first
  bool is_torn = false;               // it lacks inner frames that changed while they were read
  std::vector<NativeCall> native;     // innermost first; only if they were asked for
};

struct SnapshotProcess {
  std::string host;
  std::int64_t pid = 0;
  std::int64_t parent = 0;
  std::optional<std::int64_t> rank;
  std::string name;
  std::string python;  // its version; empty if it runs none that can be read
  bool is_forked = false;
  std::vector<SnapshotThread> threads;

  const SnapshotThread* main_thread() const {
    for (const SnapshotThread& thread : threads) {
      if (thread.id == pid) return &thread;
    }
    return nullptr;
  }
};

struct StackSnapshot {
  std::vector<SnapshotProcess> processes;  // parents first
  std::vector<std::string> notes;          // on processes that could not be read
};

}  // namespace laptime::inline format
