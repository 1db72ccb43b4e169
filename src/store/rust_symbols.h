#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace laptime::inline store {

// The function that a symbol in Rust's mangling v0 names, without generic arguments, traits and closures. The C++
// library's demangler knows only Rust's older mangling. Empty if it is none, or is nested deeper than 128.
std::optional<std::string> rust_function(std::string_view symbol);

}  // namespace laptime::inline store
