#include "views/symbol_names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <vector>

namespace laptime {
namespace {

std::string without(std::string_view whole, std::string_view part) {
  std::string text(whole);
  for (std::size_t place = 0; (place = text.find(part, place)) != std::string::npos;) text.erase(place, part.size());
  return text;
}

// The demangler refuses the longest names. In those, each part has its length in front.
std::string name_in_mangled(std::string_view symbol) {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0; (start = symbol.find_first_of("123456789")) != std::string_view::npos;) {
    std::size_t length = 0;
    symbol.remove_prefix(
        static_cast<std::size_t>(std::from_chars(&symbol[start], symbol.end(), length).ptr - symbol.data()));
    if (length > symbol.size() || symbol.starts_with('_')) continue;
    const std::string_view part = parts.emplace_back(symbol.substr(0, length));
    if (part.find("_kernel") != std::string_view::npos && !part.starts_with("cpu_")) return std::string(part);
    symbol.remove_prefix(length);
  }
  parts.resize(std::min<std::size_t>(parts.size(), 3));
  return fmt::format("{}", fmt::join(parts, "::"));
}

}  // namespace

std::string short_symbol(std::string_view symbol) {
  if (std::string name = symbol.starts_with("_Z") ? name_in_mangled(symbol) : ""; !name.empty()) return name;
  // Compilers and oneDNN number their copies of a function.
  if (const std::size_t dot = symbol.find_last_not_of("0123456789");
      dot > 0 && dot < symbol.size() && symbol[dot] == '.')
    symbol = symbol.substr(0, dot);
  if (symbol.find_first_of("(<") == std::string_view::npos) return std::string(symbol);
  const std::string text = without(without(symbol, "(anonymous namespace)::"), "operator()");
  // The name that is being read at each depth of brackets.
  std::vector<std::string> names(1);
  std::string outermost;
  for (std::size_t place = 0; place < text.size(); ++place) {
    const char c = text[place];
    if (c == '{' && names.back().ends_with("::")) {
      // Parameters and template arguments come before a lambda's braces, so this is the innermost function with one.
      std::string& name = names.back();
      return name.erase(name.find_last_not_of(':') + 1);
    }
    if (c == '(' || c == '<') {
      if (c == '(' && names.size() == 1 && outermost.empty()) outermost = names[0];
      names.emplace_back();
    } else if (c == ')' || c == '>') {
      if (names.size() > 1) names.pop_back();
    } else if (c == ',' || (c == ' ' && !text.substr(place, 7).starts_with(" const:"))) {
      if (names.size() > 1 || outermost.empty()) names.back().clear();
    } else if (c == ' ') {
      place += 5;
    } else {
      names.back() += c;
    }
  }
  if (outermost.empty()) outermost = names[0];
  return outermost.empty() ? std::string(symbol) : outermost;
}

std::string label_of(const Hotspot& hotspot, const TextPool& texts) {
  if (hotspot.state == SampleState::kWaiting) return "(waiting)";
  if (hotspot.state == SampleState::kSystem) return "(system)";
  if (hotspot.state == SampleState::kSpin) return "(spin)";
  if (hotspot.symbol != 0) return short_symbol(texts[hotspot.symbol]);
  return hotspot.library != 0 ? fmt::format("(in {})", texts[hotspot.library]) : "(unloaded code)";
}

}  // namespace laptime
