#pragma once

#include <optional>
#include <string>

#include "analysis/memory_use.h"

namespace laptime {

// Whether mapped files or files in tmpfs make the resident peak a poor guide to how near the limit was.
bool is_worth_showing_apart(Figure part_bytes, Figure peak_bytes, Figure limit_bytes);

// Empty unless one of the two is.
std::optional<std::string> describe_memory_use(const MemoryUse& use, Figure peak_bytes, Figure limit_bytes);

}  // namespace laptime
