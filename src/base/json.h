#pragma once

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "base/numbers.h"

namespace laptime {

using Json = nlohmann::ordered_json;

template <typename Type>
Json or_null(const std::optional<Type>& value) {
  return value ? Json(*value) : Json();
}

inline Json text_or_null(std::string_view text) { return text.empty() ? Json() : Json(text); }

inline Json whole_or_null(std::optional<double> value) { return or_null(to_whole(value)); }

// File names and damaged text need not be UTF-8.
inline std::string dump(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

inline std::string valid_utf8(std::string_view text) {
  const bool is_ascii = std::ranges::all_of(text, [](char c) { return static_cast<unsigned char>(c) < 0x80; });
  return is_ascii ? std::string(text) : Json::parse(dump(text)).get<std::string>();
}

}  // namespace laptime
