#include "store/symbol_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "store/rust_symbols.h"

namespace laptime::inline store {
namespace {

std::string without(std::string_view whole, std::string_view part) {
  std::string text(whole);
  for (std::size_t at = 0; (at = text.find(part, at)) != std::string::npos;) text.erase(at, part.size());
  return text;
}

// The demangler refuses the longest names, which are those of PyTorch's generic loops. They hold their kernel's.
std::string_view kernel_in(std::string_view mangled) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz_";
  for (std::size_t at = 0; (at = mangled.find("_kernel", at)) != std::string_view::npos; ++at) {
    const std::size_t start = mangled.find_last_not_of(kLetters, at) + 1;
    const std::string_view name = mangled.substr(start, mangled.find_first_not_of(kLetters, at) - start);
    if (!name.starts_with("cpu_")) return name;
  }
  return mangled;
}

std::string function_in(std::string_view text) {
  // The name that is being read at each depth of brackets.
  std::vector<std::string> names(1);
  std::string outermost;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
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
    } else if (text.substr(at).starts_with(" const:")) {
      at += 5;
    } else if (c == ',' || c == ' ') {
      names.back().clear();
    } else {
      names.back() += c;
    }
  }
  return outermost.empty() ? names[0] : outermost;
}

}  // namespace

std::string short_symbol(std::string_view symbol) {
  if (auto name = rust_function(symbol)) return *std::move(name);
  if (symbol.starts_with("_Z")) return std::string(kernel_in(symbol));
  // Compilers and oneDNN number their copies of a function.
  if (const std::size_t dot = symbol.find_last_not_of("0123456789");
      dot > 0 && dot < symbol.size() && symbol[dot] == '.')
    symbol = symbol.substr(0, dot);
  if (symbol.find_first_of("(<") == std::string_view::npos) return std::string(symbol);
  const std::string text = without(without(symbol, "(anonymous namespace)::"), "operator()");
  const std::string name = function_in(text);
  if (name.empty()) return std::string(symbol);
  return name.ends_with("::") && symbol.find("::operator()") != std::string_view::npos ? name + "operator()" : name;
}

std::string sample_label(SampleState state, std::string_view symbol, std::string_view library) {
  if (state == SampleState::kWaiting) return "(waiting)";
  if (state == SampleState::kSystem) return "(system)";
  if (state == SampleState::kSpin) return "(spin)";
  if (state == SampleState::kRunning) return "(running)";
  if (!symbol.empty()) return short_symbol(symbol);
  return !library.empty() ? fmt::format("(in {})", library) : "(unloaded code)";
}

}  // namespace laptime::inline store
