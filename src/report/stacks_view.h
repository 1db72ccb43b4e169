#pragma once

#include "analysis/stacks/last_stacks.h"
#include "report/document.h"

namespace laptime::inline report {

// Equal stacks are shown once, and the odd ones first.
Document stacks_sections(const StackSnapshot& snapshot);
// With when they were taken.
Document stacks_sections(const LastStacks& stacks, const Summary& summary);
std::optional<std::string> describe_last_hang(const Recording& recording, const Summary& summary);
std::string stacks_json(const StackSnapshot& snapshot);

Table frames_table(std::span<const SnapshotFrame> frames);

}  // namespace laptime::inline report
