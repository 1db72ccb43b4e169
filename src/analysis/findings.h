#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/balance.h"

namespace laptime {

struct Finding {
  std::string_view id;
  std::optional<std::string_view> lap;  // the innermost that it concerns
  std::vector<std::int64_t> ranks;      // the worst first
  std::string evidence;
  std::string advice;
  // Of the cell or command that holds the lap.
  Figure expected_speedup;
};

// All that a rule may look at.
struct Evidence {
  const Recording* recording;
  const Summary* summary;
  const Balance* balance;
};

// One for each job in the recording that some ranks held up.
std::vector<Finding> find_stragglers(const Evidence& evidence);

// Such as "rank 3" and "ranks 0-7, 12 and 40 more". `noun` is "rank" or "worker".
std::string name_ranks(std::vector<std::int64_t> numbers, std::string_view noun = "rank");

}  // namespace laptime
