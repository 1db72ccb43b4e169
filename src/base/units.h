#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/clock.h"

namespace laptime {

inline constexpr std::int64_t kMebibyte = std::int64_t{1} << 20;
inline constexpr double kGibibyte = 1 << 30;

// Three significant digits for people. Unknown is a dash, never zero.
std::string format_bytes(std::optional<double> bytes);
std::string format_seconds(std::optional<double> seconds);
std::string format_nanos(std::optional<Nanos> time);
std::string format_joules(std::optional<double> joules);

// In powers of 1,000, such as "12.3 GFLOP/s" for the unit "FLOP/s".
std::string format_rate(std::optional<double> rate, std::string_view unit);
std::string format_number(std::optional<double> number);

// With commas between thousands.
std::string format_count(std::int64_t count);
// Such as "1 call" and "2,000 calls".
std::string count_of(std::int64_t count, std::string_view noun);

// As ISO 8601.
std::string format_utc_time(Nanos wall_time);
// `layout` is that of strftime.
std::string format_local_time(Nanos wall_time, const char* layout = "%Y-%m-%d %H:%M");

// The highest value in each of at most `parts` equal parts.
std::vector<double> highest_of_parts(std::span<const double> values, std::size_t parts);
// One block character for each value, on a scale from zero to `top`.
std::string sparkline(std::span<const double> values, double top);

}  // namespace laptime
