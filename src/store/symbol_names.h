#pragma once

#include <string>
#include <string_view>

#include "format/sample_log.h"

namespace laptime::inline store {

// A C++ or Rust function's name without its return type, parameters and template arguments. A generic loop is named
// after the function whose lambda it runs.
std::string short_symbol(std::string_view symbol);

// A sample's innermost frame: its short symbol, or else what is known of it.
std::string sample_label(SampleState state, std::string_view symbol, std::string_view library);

}  // namespace laptime::inline store
