// The numbers of /proc and /sys. A sandbox or a driver may make up any, and sums of them must not overflow.
#pragma once

#include "base/text.h"

namespace laptime {

// Times `unit`. Empty for what no kernel has counted: under zero, or near the end of 64 bits.
inline std::optional<std::int64_t> as_count(std::optional<std::int64_t> number, std::int64_t unit = 1) {
  constexpr std::int64_t kLargest = std::int64_t{1} << 60;
  return number && *number >= 0 && *number <= kLargest / unit ? std::optional(*number * unit) : std::nullopt;
}

inline std::optional<std::int64_t> take_count(std::string_view& text, std::int64_t unit = 1) {
  return as_count(take_integer(text), unit);
}

// The number after `key` on the line that starts with it, as in "VmRSS:  12 kB" or "oom_kill 3".
std::optional<std::int64_t> keyed_integer(std::string_view text, std::string_view key);
// The same for a number of KiB, in bytes.
std::optional<std::int64_t> keyed_kibibytes(std::string_view text, std::string_view key);

}  // namespace laptime
