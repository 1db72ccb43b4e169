#pragma once

#include <span>
#include <vector>

#include "format/sample_log.h"

namespace laptime::inline store {

// For each stack, its part up to the innermost of the user's lines.
inline std::vector<StackId> users_lines_of(std::span<const StackFrame> frames) {
  std::vector<StackId> lines(frames.size());
  for (StackId id = 1; id < frames.size(); ++id) lines[id] = frames[id].is_users ? id : lines[frames[id].parent];
  return lines;
}

}  // namespace laptime::inline store
