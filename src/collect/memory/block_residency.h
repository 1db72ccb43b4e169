#pragma once

#include <cstdint>
#include <optional>

#include "collect/sampler/own_memory.h"

namespace laptime::inline collect::inline memory {

// How much of a block takes memory: allocated pages do so only once they are written. Empty if it is not mapped.
std::optional<std::int64_t> resident_bytes_of(Address block, std::int64_t bytes);

}  // namespace laptime::inline collect::inline memory
