#pragma once

#include <map>
#include <vector>

#include "analysis/profile/sample_summary.h"

namespace laptime::inline report {

// Copies stacks as a flame graph shows them: the user's lines by their text, libraries by their package, and without
// the frames that only pass a call on. Gives the copy's node for each of theirs.
std::vector<NodeId> copy_as_shown(const CallTree& stacks,
                                  const std::map<std::optional<std::string_view>, SourceFile>& files, CallTree& copy);

}  // namespace laptime::inline report
