// Reads the native frames of another process's threads, and places them between the Python frames.
//
// The thread runs on, so its two stacks can't be read at one instant. Several copies of the machine stack are taken,
// and they count only if the Python stack is on the same lines before and after each. Of their frames, the outer ones
// on which all agree are kept. So a quick loop's native frames do not end up under a neighbouring line.
#pragma once

#include <string>
#include <vector>

#include "collect/stacks/python_process.h"
#include "collect/unwind/stack_walker.h"
#include "format/stack_snapshot.h"

namespace laptime::inline collect::inline stacks {

struct NativeStack {
  PythonProcess::Stack python;
  std::vector<NativeCall> calls;
  std::string obstacle;  // in words that follow "since"; if there is one, nothing was read
};

class NativeReader {
 public:
  NativeReader(pid_t pid, const Libdw& libdw, OpenLibraries& libraries);

  NativeStack read(PythonProcess& python, pid_t id, PythonThread& thread);

 private:
  std::vector<NativeCall> unwind(const StackCopy& copy, std::span<const StackSegment> segments, Address interpreter);

  Symbolizer code_;
  DwarfUnwinder unwinder_;
  StackWalker walker_{unwinder_, code_};
};

}  // namespace laptime::inline collect::inline stacks
