#include "formats/saved_text.h"

#include <fmt/format.h>
#include <iconv.h>

#include "base/error.h"
#include "base/text.h"

namespace laptime {
namespace {

constexpr int kDeepestSavedJson = 16;

std::optional<std::string> convert(std::string_view bytes, const char* from) {
  iconv_t converter = iconv_open("UTF-8", from);
  if (reinterpret_cast<std::intptr_t>(converter) == -1) return std::nullopt;
  std::string out(bytes.size() * 3, '\0');
  char* input = const_cast<char*>(bytes.data());
  char* output = out.data();
  std::size_t input_left = bytes.size();
  std::size_t output_left = out.size();
  iconv(converter, &input, &input_left, &output, &output_left);
  iconv_close(converter);
  out.resize(out.size() - output_left);
  return input_left == 0 ? std::optional(std::move(out)) : std::nullopt;
}

}  // namespace

std::string_view bare(std::string_view field) {
  for (std::size_t before = 0; before != field.size();) {
    before = field.size();
    field = trim(field);
    for (const std::string_view space : {"\u00A0", "\u202F", "\u200B", "\uFEFF"}) {
      if (field.starts_with(space)) field.remove_prefix(space.size());
      if (field.ends_with(space)) field.remove_suffix(space.size());
    }
  }
  return field;
}

std::string to_utf8(std::string_view bytes) {
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  const char* encoding = "UTF-8";
  if (bytes.size() > 1 && bytes[1] == '\0') encoding = "UTF-16LE";
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) encoding = "UTF-16";
  for (const char* from : {encoding, "WINDOWS-1252", "ISO-8859-1"}) {
    if (auto text = convert(bytes, from)) return std::move(*text);
  }
  return std::string(bytes);
}

Json parse_json(const std::string& file, std::string_view text) {
  // Python writes these for unknown values, although JSON has no such word.
  std::string standard;
  bool in_string = false;
  int depth = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (!in_string && text.substr(at).starts_with("NaN")) {
      standard += "null";
      at += 2;
      continue;
    }
    standard += text[at];
    if (in_string && text[at] == '\\' && at + 1 < text.size()) {
      standard += text[++at];
    } else if (text[at] == '"') {
      in_string = !in_string;
    } else if (!in_string) {
      depth +=
          static_cast<int>(text[at] == '[' || text[at] == '{') - static_cast<int>(text[at] == ']' || text[at] == '}');
      if (depth > kDeepestSavedJson)
        throw invalid(
            fmt::format("{} is nested more than {} deep, as no file that laptime reads is", file, kDeepestSavedJson));
    }
  }
  try {
    return Json::parse(standard);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    throw invalid(
        fmt::format("{} is broken JSON ({}); export it again", file, clipped(what.substr(what.find(' ') + 1), 160)));
  }
}

}  // namespace laptime
