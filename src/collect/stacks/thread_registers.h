// The registers of another process's thread, without stopping it. A debugger's stop would make some of its system calls
// fail with EINTR.
#pragma once

#include <sys/types.h>

#include <string>
#include <variant>

#include "base/clock.h"
#include "collect/sampler/stack_copy.h"

namespace laptime::inline collect::inline stacks {

struct ThreadRegisters {
  // Of a thread that is blocked, /proc tells only the instruction and the stack pointer.
  Registers values;
  // Of one that runs, perf copies this at the same instant.
  std::string top_of_stack;
};

// Or else the obstacle, in words that follow "since".
std::variant<ThreadRegisters, std::string> read_registers(pid_t process, pid_t thread, Nanos deadline);

}  // namespace laptime::inline collect::inline stacks
