// Counts overlapping buffers once, by a sweep over their addresses.
#pragma once

#include <map>

#include "format/census.h"

namespace laptime::inline collect::inline python {

struct BufferRange {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::uint32_t source = 0;  // from which it was reached
  std::uint16_t device = 0;  // 0 is the host
  std::uint16_t group = 0;
};

struct BufferOwners {
  auto operator<=>(const BufferOwners&) const = default;

  std::vector<std::uint32_t> sources;
  std::uint16_t device = 0;
  std::uint16_t group = 0;  // the lowest that claims the bytes
};

std::map<BufferOwners, HeldBytes> sweep_buffers(std::vector<BufferRange> ranges);

}  // namespace laptime::inline collect::inline python
