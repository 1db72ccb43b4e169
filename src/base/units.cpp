#include "base/units.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

namespace laptime {
namespace {

std::string scaled(double value, double step, std::span<const std::string_view> units) {
  std::size_t unit = 0;
  for (; std::abs(value) >= 999.5 && unit + 1 < units.size(); ++unit) value /= step;
  int decimals = 2;
  if (std::abs(value) >= 9.995) decimals = 1;
  if (std::abs(value) >= 99.95 || unit == 0) decimals = 0;
  return fmt::format("{:.{}f} {}", value, decimals, units[unit]);
}

std::string format_time(Nanos wall_time, const char* layout, std::tm* (*split)(const std::time_t*, std::tm*)) {
  const std::time_t seconds = wall_time / kSecond;
  std::tm parts{};
  split(&seconds, &parts);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), layout, &parts)};
}

}  // namespace

std::string format_count(std::int64_t count) { return fmt::format("{}", fmt::group_digits(count)); }

std::string count_of(std::int64_t count, std::string_view noun) {
  const char* plural = noun.ends_with('s') ? "es" : "s";
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : plural);
}

std::string format_utc_time(Nanos wall_time) { return format_time(wall_time, "%FT%TZ", gmtime_r); }
std::string format_local_time(Nanos wall_time, const char* layout) {
  return format_time(wall_time, layout, localtime_r);
}

std::string format_bytes(std::optional<double> bytes) {
  constexpr auto kUnits = std::to_array<std::string_view>({"B", "KiB", "MiB", "GiB", "TiB", "PiB"});
  return bytes ? scaled(*bytes, 1024, kUnits) : kDash;
}

std::string format_seconds(std::optional<double> seconds) {
  constexpr auto kUnits = std::to_array<std::string_view>({"µs", "ms", "s"});
  if (!seconds) return kDash;
  if (*seconds > 0 && *seconds < 0.9995e-6) return fmt::format("{:.3g} ns", *seconds * 1e9);
  if (*seconds < 99.95) return scaled(*seconds * 1e6, 1000, kUnits);
  const long long whole = std::llround(*seconds);
  if (whole < 3600) return fmt::format("{}m {:02}s", whole / 60, whole % 60);
  return fmt::format("{}h {:02}m", whole / 3600, whole / 60 % 60);
}

std::string format_nanos(std::optional<Nanos> time) {
  return format_seconds(time ? std::optional(to_seconds(*time)) : std::nullopt);
}

std::string format_joules(std::optional<double> joules) {
  constexpr auto kUnits = std::to_array<std::string_view>({"mJ", "J", "kJ", "MJ", "GJ"});
  if (joules > 0.0 && joules < 0.0095) return fmt::format("{:.2g} mJ", joules.value_or(0) * 1000);
  return joules ? scaled(*joules * 1000, 1000, kUnits) : kDash;
}

std::string format_rate(std::optional<double> rate, std::string_view unit) {
  constexpr auto kPrefixes = std::to_array<std::string_view>({"", "k", "M", "G", "T", "P"});
  return rate ? scaled(*rate, 1000, kPrefixes).append(unit) : kDash;
}

std::string format_number(std::optional<double> number) {
  if (!number) return kDash;
  return *number >= 99.95 && *number < 1e18 ? format_count(std::llround(*number)) : fmt::format("{:.3g}", *number);
}

std::string format_percent(std::optional<double> share) {
  if (!share) return kDash;
  return *share > 0 && *share < 0.005 ? "<1%" : fmt::format("{:.0f}%", *share * 100);
}

std::string format_factor(double factor) {
  return factor < 9.95 ? fmt::format("{:.1f}×", factor) : format_number(std::round(factor)) + "×";
}

}  // namespace laptime
