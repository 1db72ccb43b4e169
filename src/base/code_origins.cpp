#include "base/code_origins.h"

#include <algorithm>
#include <cstring>
#include <functional>

namespace laptime {

std::uint64_t code_key(std::string_view qualified_name, std::int64_t first_line, std::string_view line_table) {
  constexpr std::uint64_t kOdd = 0x9E37'79B9'7F4A'7C15;
  const std::hash<std::string_view> hash;
  return ((((hash(qualified_name) * kOdd) + static_cast<std::uint64_t>(first_line)) * kOdd) + hash(line_table)) | 1U;
}

std::size_t CodeOrigins::size() const { return std::min(entries_.load(), kMostEntries); }

std::string_view CodeOrigins::name_at(std::size_t offset) const {
  return {&names_[offset], strnlen(&names_[offset], names_.size() - offset)};
}

std::optional<std::size_t> CodeOrigins::keep_name(std::string_view file) {
  for (std::size_t index = size(); index-- > 0;) {
    if (keys_[index] != 0 && name_at(offsets_[index]) == file) return offsets_[index];
  }
  const std::size_t offset = name_bytes_.fetch_add(file.size() + 1);
  if (offset + file.size() >= names_.size()) return std::nullopt;
  names_[offset + file.copy(&names_[offset], file.size())] = '\0';
  return offset;
}

void CodeOrigins::add(std::uint64_t key, std::string_view file) {
  if (size() == kMostEntries || find(key) == file) return;
  const std::optional<std::size_t> offset = keep_name(file);
  if (!offset) return;
  const std::size_t index = entries_++;
  if (index >= kMostEntries) return;
  offsets_[index] = static_cast<std::uint16_t>(*offset);
  keys_[index] = key;
}

std::optional<std::string_view> CodeOrigins::find(std::uint64_t key) const {
  for (std::size_t index = size(); index-- > 0;) {
    if (keys_[index] == key) return name_at(offsets_[index]);
  }
  return std::nullopt;
}

void CodeOrigins::clear() {
  for (std::size_t index = size(); index-- > 0;) keys_[index] = 0;
  entries_ = 0;
  name_bytes_ = 0;
}

}  // namespace laptime
