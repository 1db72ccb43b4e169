// PyTorch's caching allocator on the fake driver: it reports each change, and never gives memory back.
#include <algorithm>
#include <array>
#include <bit>
#include <map>

#include "fake_c10.h"

extern "C" void fake_cuda_reserve(int ordinal, std::int64_t bytes);

namespace {

// A new block's address, or that of the youngest of this size if it is freed. No host has memory there.
void* block_for(int device, std::int64_t change) {
  static std::multimap<std::pair<int, std::int64_t>, std::uintptr_t> blocks;
  static std::uintptr_t next = std::uintptr_t{1} << 60;
  if (change >= 0) return std::bit_cast<void*>(blocks.emplace(std::pair(device, change), next += 1 << 30)->second);
  const auto [first, end] = blocks.equal_range({device, -change});
  return first != end ? std::bit_cast<void*>(blocks.extract(std::prev(end)).mapped()) : nullptr;
}

}  // namespace

extern "C" void fake_torch_allocate(int device, std::int64_t change) {
  static std::array<std::int64_t, 16> allocated{};
  static std::array<std::int64_t, 16> reserved{};
  const auto index = static_cast<std::size_t>(device);
  allocated.at(index) += change;
  if (allocated[index] > reserved[index]) fake_cuda_reserve(device, reserved[index] = allocated[index]);
  c10::reportMemoryUsageToProfiler(block_for(device, change), change, static_cast<std::size_t>(allocated[index]),
                                   static_cast<std::size_t>(reserved[index]), {1, static_cast<std::int8_t>(device)});
}
