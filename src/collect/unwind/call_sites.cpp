#include "collect/unwind/call_sites.h"

#include <cstring>

namespace laptime::inline collect::inline unwind {
namespace {

constexpr std::size_t kDirectBytes = 5;
constexpr std::size_t kLongestIndirect = 7;

// Of `call r/m64`, which is FF /2, by its ModR/M byte. 0 for any other instruction.
std::size_t length_of_indirect_call(std::string_view code) {
  const unsigned operand = static_cast<unsigned char>(code[1]);
  if (code[0] != '\xFF' || (operand >> 3 & 7) != 2) return 0;
  const unsigned mode = operand >> 6;
  if (mode == 3) return 2;
  const bool has_index = (operand & 7) == 4;
  const unsigned base = (has_index && code.size() > 2 ? static_cast<unsigned char>(code[2]) : operand) & 7;
  const bool has_long_offset = mode == 2 || (mode == 0 && base == 5);
  return 2 + (has_index ? 1 : 0) + (has_long_offset ? 4 : mode);
}

}  // namespace

std::optional<CallSite> x86_call_before(std::string_view code, std::uint64_t offset) {
  if (offset > code.size()) return std::nullopt;
  if (offset >= kDirectBytes && code[offset - kDirectBytes] == '\xE8') {
    std::int32_t distance = 0;
    std::memcpy(&distance, &code[offset - sizeof distance], sizeof distance);
    const std::uint64_t target = offset + static_cast<std::uint64_t>(std::int64_t{distance});
    if (target < code.size()) return CallSite{target};
  }
  for (std::size_t length = 2; length <= kLongestIndirect && length <= offset; ++length) {
    if (length_of_indirect_call(code.substr(offset - length, length)) == length) return CallSite{};
  }
  return std::nullopt;
}

}  // namespace laptime::inline collect::inline unwind
