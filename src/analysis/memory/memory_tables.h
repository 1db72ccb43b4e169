#pragma once

#include "analysis/memory/memory_profile.h"
#include "store/trace_store.h"
#include "table/table.h"

namespace laptime::inline analysis::inline memory {

// What the rows that are no line are called.
inline constexpr std::string_view kHeldBefore = "(before the profile)";
inline constexpr std::string_view kUnattributed = "(not attributed)";

// One row: the peak and its parts. Those of a framework other than PyTorch are unknown.
Table memory_parts_table(const MemoryProfile& memory, bool has_other_framework);
// A row for each sampled block.
Table allocations_table(const TraceStore& store);

}  // namespace laptime::inline analysis::inline memory
