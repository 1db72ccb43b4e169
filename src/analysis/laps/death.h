// The black box: which lap a killed process was in, and what its memory did.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "format/stack_snapshot.h"
#include "store/laps.h"

namespace laptime::inline analysis::inline laps {

struct MemoryHolder {
  std::string file;  // or a cell
  std::int64_t line = 0;
  std::string code;
  double bytes = 0;
  bool is_growth = false;  // all that is known is that memory grew while the line ran
};

struct Death {
  enum class Cause : std::uint8_t { kUnknown, kProbablyOutOfMemory, kOutOfMemory };

  std::optional<std::string> lap;  // the innermost; empty if the process died outside all laps
  std::string first_line;          // of a cell's code
  double wall_s = 0;               // how long that lap had run
  bool is_command = false;
  std::optional<std::int64_t> rank;
  Cause cause = Cause::kUnknown;
  // The peaks of the tree's unreclaimable memory, in steps up to the end.
  std::vector<double> memory_bytes;
  std::vector<SnapshotFrame> stack;   // its last sample, innermost first; empty if it has none
  std::vector<MemoryHolder> holders;  // if memory was the cause; the largest first

  // A kill between cells is how kernels are often stopped, and a shell tells of a command's signal itself.
  bool worth_telling() const { return cause != Cause::kUnknown || (lap && !is_command); }
};

std::optional<Death> find_death(const Recording& recording, const std::vector<Lap>& laps, Hosts& hosts,
                                OptionalDouble memory_limit);

// The first line that says something, shortened.
std::string first_line_of(std::string_view source);

}  // namespace laptime::inline analysis::inline laps
