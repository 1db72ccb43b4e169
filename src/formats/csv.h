#pragma once

#include <string>
#include <string_view>

#include "base/frame.h"

namespace laptime {

// As RFC 4180, in UTF-8. Unknown is an empty field. Throws if the file can't be written.
void write_csv(const Frame& frame, const std::string& path);

// A spreadsheet would take text that starts with = + - or @ for a formula, so it gets an apostrophe in front.
std::string guard_formula(std::string_view text);
std::string_view unguard_formula(std::string_view text);

}  // namespace laptime
