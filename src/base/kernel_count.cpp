#include "base/kernel_count.h"

namespace laptime {

std::optional<std::int64_t> keyed_integer(std::string_view text, std::string_view key) {
  for (std::size_t at = text.find(key); at != std::string_view::npos; at = text.find(key, at + 1)) {
    std::string_view rest = text.substr(at + key.size());
    if ((at == 0 || text[at - 1] == '\n') && !rest.empty() && is_space(rest.front())) return take_count(rest);
  }
  return std::nullopt;
}

std::optional<std::int64_t> keyed_kibibytes(std::string_view text, std::string_view key) {
  return as_count(keyed_integer(text, key), 1024);
}

}  // namespace laptime
