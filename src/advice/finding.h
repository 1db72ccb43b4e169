#pragma once

#include <string>
#include <vector>

#include "analysis/measures.h"

namespace laptime {

struct SourcePlace {
  std::string file;  // or a cell, such as "In[3]"
  std::int64_t line = 0;
  std::string code;
};

struct Finding {
  std::string_view id;
  std::string evidence;
  std::string advice;
  // Of its lap. A risk has neither.
  Figure expected_speedup;
  Figure saving_s;
  // Whether a profile would say more.
  bool wants_profile = false;

  std::optional<std::string_view> lap;  // the innermost that it concerns
  std::optional<SourcePlace> source;
  std::string layer;
  std::vector<std::int64_t> ranks;  // the worst first
};

// The largest gain first, and risks last.
void rank_by_gain(std::vector<Finding>& findings);

// Such as "rank 3" and "ranks 0-7, 12 and 40 more". `noun` is "rank" or "worker".
std::string name_ranks(std::vector<std::int64_t> numbers, std::string_view noun = "rank");

}  // namespace laptime
