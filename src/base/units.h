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

inline constexpr const char* kDash = "–";

// Three significant digits for people. Unknown is a dash, never zero.
std::string format_bytes(std::optional<double> bytes);
std::string format_seconds(std::optional<double> seconds);
std::string format_nanos(std::optional<Nanos> time);
std::string format_joules(std::optional<double> joules);

// In powers of 1,000, such as "12.3 GFLOP/s" for the unit "FLOP/s".
std::string format_rate(std::optional<double> rate, std::string_view unit);
std::string format_number(std::optional<double> number);
// Of a share from 0 to 1.
std::string format_percent(std::optional<double> share);
// Such as "2.5×".
std::string format_factor(double factor);

// With commas between thousands.
std::string format_count(std::int64_t count);
// Such as "1 call" and "2,000 calls".
std::string count_of(std::int64_t count, std::string_view noun);

// As ISO 8601.
std::string format_utc_time(Nanos wall_time);
// `layout` is that of strftime.
std::string format_local_time(Nanos wall_time, const char* layout = "%Y-%m-%d %H:%M");

}  // namespace laptime
