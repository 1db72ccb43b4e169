#pragma once

#include <string_view>

namespace laptime::inline analysis::inline stacks {

// Whether a line of Python calls MPI to wait for other ranks. mpi4py has no frames, so only the text can tell.
bool calls_mpi(std::string_view line);

}  // namespace laptime::inline analysis::inline stacks
