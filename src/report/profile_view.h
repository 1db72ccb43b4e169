#pragma once

#include <string>
#include <vector>

#include "analysis/profile/garbage_use.h"
#include "analysis/profile/profile_summary.h"
#include "report/document.h"

namespace laptime::inline report {

// How the time splits, a tree from line to layer, operator and native symbol, and the tables of lines and hotspots.
Tree sample_tree(const ProfileSummary& model);
Section profile_section(const ProfileSummary& model);
// Only the rows that took a noticeable time.
Section garbage_section(std::span<const GarbageUse> uses);

}  // namespace laptime::inline report
