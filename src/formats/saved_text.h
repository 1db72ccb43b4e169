// Text and JSON as people and their programs save them.
#pragma once

#include <string>
#include <string_view>

#include "base/json.h"

namespace laptime {

// From UTF-8 with or without a mark, UTF-16 or Windows-1252.
std::string to_utf8(std::string_view bytes);

// Without the spaces that spreadsheets and web pages leave around a value.
std::string_view bare(std::string_view field);

// Throws, naming the file, if it is broken or nested more than 16 deep.
Json parse_json(const std::string& file, std::string_view text);

}  // namespace laptime
