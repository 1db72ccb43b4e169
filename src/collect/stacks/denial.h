#pragma once

#include <sys/types.h>

#include <string>

namespace laptime::inline collect::inline stacks {

struct Denial {
  std::string cause;
  std::string remedy;
  bool spares_ancestors = false;
};

// Why Linux doesn't let this process read that one's memory. Its one errno stands for five different rules.
Denial explain_denial(pid_t pid);

}  // namespace laptime::inline collect::inline stacks
