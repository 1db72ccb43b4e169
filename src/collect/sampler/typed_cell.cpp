#include "collect/sampler/typed_cell.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/text.h"

namespace laptime::inline collect::inline sampler {
namespace {

// As `repr` writes it, and with the comma or the bracket behind it.
std::optional<std::string> take_argument(std::string_view& rest) {
  if (!rest.starts_with('\'') && !rest.starts_with('"')) return std::nullopt;
  std::string text;
  for (std::size_t at = 1; at + 1 < rest.size(); ++at) {
    if (rest[at] == rest.front()) {
      if (rest[at + 1] != ',' && rest[at + 1] != ')') break;
      rest = trim(rest.substr(at + 2));
      return text;
    }
    if (rest[at] == '\\' && (rest[at + 1] == '\\' || rest[at + 1] == rest.front())) ++at;
    text += rest[at];
  }
  return std::nullopt;
}

std::optional<std::string> typed_line(std::string_view line) {
  constexpr std::string_view kShell = "get_ipython().";
  constexpr auto kMarks = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"system", "!"}, {"getoutput", "!"}, {"run_line_magic", "%"}, {"run_cell_magic", "%%"}});
  const std::size_t start = line.find(kShell);
  if (start == std::string_view::npos) return std::nullopt;
  std::string_view rest = line.substr(start + kShell.size());
  const auto* kind = std::ranges::find(kMarks, take_until(rest, '('), [](const auto& entry) { return entry.first; });
  std::optional<std::string> typed = kind != kMarks.end() ? take_argument(rest) : std::nullopt;
  if (!typed) return std::nullopt;
  if (const std::string arguments = take_argument(rest).value_or(""); !arguments.empty()) *typed += " " + arguments;
  take_argument(rest);
  if (!rest.empty()) return std::nullopt;
  return std::string(line.substr(0, start)).append(kind->second).append(*typed);
}

}  // namespace

std::string as_typed(std::string_view cell) {
  std::string typed;
  while (!cell.empty()) {
    const std::string_view line = take_line(cell);
    typed.append(typed_line(line).value_or(std::string(line))).push_back('\n');
  }
  return typed;
}

}  // namespace laptime::inline collect::inline sampler
