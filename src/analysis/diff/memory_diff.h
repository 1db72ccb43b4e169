#pragma once

#include <string>
#include <vector>

#include "analysis/diff/diff.h"
#include "analysis/memory/memory_profile.h"

namespace laptime::inline analysis::inline diff {

// A line on both sides. One that a side does not have, or that has allocated nothing there, has 0 bytes there.
struct LineDiff {
  static constexpr std::array kFigures{
      std::pair("highest_bytes", &LineBytes::highest), std::pair("retained_bytes", &LineBytes::retained),
      std::pair("peak_bytes", &LineBytes::peak), std::pair("allocated_bytes", &LineBytes::allocated)};

  std::string file;  // as on the later side, if it is there
  std::int64_t line = 0;
  std::string code;
  std::array<std::array<Change, kFigures.size()>, kMemorySpaces> changes;
};

// Lines pair up by their code, since an edit moves them, and then by the name that they assign. The largest change is
// first. Empty unless both sides have allocations.
std::vector<LineDiff> compare_memory(const MemoryProfile& before, const MemoryProfile& after);

}  // namespace laptime::inline analysis::inline diff
