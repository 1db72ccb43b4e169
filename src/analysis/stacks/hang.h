// Finds a hang: for ten seconds or more no stack has changed and next to no CPU time was used, and what the threads
// wait for can only come from each other. A wait that has ended by itself was none, so it must last until now, or until
// its lap failed or was interrupted.
#pragma once

#include "analysis/advice/finding.h"
#include "analysis/laps/summary.h"
#include "store/monitored_stacks.h"

namespace laptime::inline analysis::inline stacks {

inline constexpr Nanos kShortestHang = 10 * kSecond;

struct Hang {
  Nanos time = 0;  // since the recording's start, shortly before it ended or was last seen
  bool lasts = false;
  Finding finding;
};

// The latest first, and one for each lap at most.
std::vector<Hang> find_hangs(const Recording& recording, const Summary& summary);

// What the samples say of the ten seconds before a snapshot.
struct Stillness {
  std::function<bool()> is_program_quiet;
  std::function<bool(std::int64_t rank)> is_rank_quiet;
  std::vector<std::int64_t> ended_ranks;
  bool has_gpus = false;
};
std::optional<Finding> judge_hang(const StackSnapshot& snapshot, const Stillness& stillness);

}  // namespace laptime::inline analysis::inline stacks
