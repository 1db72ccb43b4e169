#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace laptime {

constexpr bool is_space(char c) { return c == ' ' || c == '\t' || c == '\n' || c == '\r'; }
std::string_view trim(std::string_view text);

// Of ASCII letters.
std::string lower_case(std::string_view text);
// A C++ symbol as it is written; any other as it is.
std::string demangled(const std::string& symbol);

// The whole text, apart from space around it, must be the number.
std::optional<std::int64_t> parse_integer(std::string_view text, int base = 10);

// Each removes what it returns from the front of `text`.
std::string_view take_until(std::string_view& text, char separator);
std::string_view take_word(std::string_view& text);
inline std::string_view take_line(std::string_view& text) { return take_until(text, '\n'); }
inline std::optional<std::int64_t> take_integer(std::string_view& text) { return parse_integer(take_word(text)); }
// Counted from 1, and without the space around it. Empty if there is no such line.
std::string_view line_in(std::string_view text, std::int64_t number);
void skip_words(std::string_view& text, int count);

std::vector<std::string_view> split(std::string_view text, char separator);
// Whether `word` is one of `words`, which have spaces between them.
bool lists(std::string_view words, std::string_view word);

bool holds_any(std::string_view text, std::initializer_list<std::string_view> parts);

// At most `bytes` long, without half a UTF-8 character at the end.
std::string_view truncate_utf8(std::string_view text, std::size_t bytes);
// Of code points that take `width` bytes each, as in Python's strings. What is no character becomes U+FFFD.
std::string utf8_of_code_points(std::string_view units, std::size_t width);
// With control characters replaced, so that it can't steer a terminal or break a line.
std::string printable(std::string_view text);
// Printable, and with an ellipsis for all past `bytes`.
std::string clipped(std::string_view text, std::size_t bytes);
// A user's word as a message shows it: printable, cut short if it is long, and in single quotes.
std::string in_quotes(std::string_view text);

// Twelve hexadecimal digits that stand for the text, the same on every machine.
std::string digest_of(std::string_view text);

// As one word of a shell command.
std::string shell_quoted(std::string_view text);

// Empty if the variable is unset. A variable that is set to nothing gives "".
std::optional<std::string> environment(const char* name);
std::optional<std::int64_t> environment_integer(const char* name);

}  // namespace laptime
