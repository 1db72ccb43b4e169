#pragma once

#include <string>
#include <string_view>

#include "base/frame.h"
#include "formats/output_file.h"

namespace laptime {

// As RFC 4180, in UTF-8. Unknown is an empty field. Throws if the file can't be written.
void write_csv(const Frame& frame, Outputs& outputs, const std::string& path, bool holds_code = false);
std::string to_csv(const Frame& frame);

// A spreadsheet would take text that starts with = + - or @ for a formula, so it gets an apostrophe in front.
std::string guard_formula(std::string_view text);
std::string_view unguard_formula(std::string_view text);

}  // namespace laptime
