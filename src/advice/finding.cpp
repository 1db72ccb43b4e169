#include "advice/finding.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/units.h"

namespace laptime {

void rank_by_gain(std::vector<Finding>& findings) {
  std::ranges::stable_sort(findings, std::greater(), &Finding::expected_speedup);
}

std::string name_ranks(std::vector<std::int64_t> numbers, std::string_view noun) {
  constexpr int kMostParts = 6;
  std::ranges::sort(numbers);
  std::string text = fmt::format("{}{} ", noun, numbers.size() == 1 ? "" : "s");
  std::size_t next = 0;
  for (int part = 0; next < numbers.size() && part < kMostParts; ++part) {
    std::size_t last = next;
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    if (last == next + 1) last = next;
    text += fmt::format("{}{}", part == 0 ? "" : ", ", numbers[next]);
    if (last > next) text += fmt::format("-{}", numbers[last]);
    next = last + 1;
  }
  if (next < numbers.size())
    text += fmt::format(" and {} more", format_count(static_cast<std::int64_t>(numbers.size() - next)));
  return text;
}

}  // namespace laptime
