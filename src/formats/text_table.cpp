#include "formats/text_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "formats/csv.h"

namespace laptime {
namespace {

constexpr std::size_t kMostTitleRows = 50;
constexpr std::size_t kMostFields = 4096;

std::string column_name(std::string_view field) {
  std::string name = lower_case(bare(field));
  for (char& c : name) {
    if (c == ' ' || c == '-') c = '_';
  }
  return name;
}

// Digits may be grouped in threes by the other mark, a space or an apostrophe.
std::optional<double> parse_number(std::string_view field, char decimal_mark) {
  std::string plain;
  if (field.starts_with('+')) field.remove_prefix(1);
  bool in_fraction = false;
  while (!field.empty()) {
    std::size_t mark = 0;
    for (const std::string_view group : {decimal_mark == '.' ? "," : ".", " ", "'", "\u2019", "\u00A0", "\u202F"}) {
      if (field.starts_with(group)) mark = group.size();
    }
    if (mark == 0) {
      in_fraction |= field.front() == decimal_mark;
      plain += field.front() == decimal_mark ? '.' : field.front();
    } else if (in_fraction || plain.empty() ||
               std::min(field.find_first_not_of("0123456789", mark), field.size()) != mark + 3) {
      return std::nullopt;
    }
    field.remove_prefix(std::max<std::size_t>(mark, 1));
  }
  double value = 0;
  const auto [end, error] = std::from_chars(plain.data(), plain.data() + plain.size(), value);
  return error == std::errc{} && end == plain.data() + plain.size() && std::isfinite(value) ? std::optional(value)
                                                                                            : std::nullopt;
}

bool means_unknown(std::string_view field) {
  const std::string word = column_name(field);
  return word.empty() || word == "nan" || word == "null" || word == "none" || word == "na" || word == "n/a" ||
         word == "#n/a" || word == "_";
}

// Takes a quoted field, after its opening quote. False if it never closes.
bool take_quoted(std::string_view& text, std::string& field, std::size_t& line) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char next = at + 1 < text.size() ? text[at + 1] : '\0';
    if (text[at] == '"' && next != '"') {
      text.remove_prefix(at + 1);
      return true;
    }
    if (text[at] == '"' || (text[at] == '\r' && next == '\n')) ++at;
    field += text[at] == '\r' ? '\n' : text[at];
    if (field.back() == '\n') ++line;
  }
  return false;
}

}  // namespace

std::vector<TextTable::Line> TextTable::split_lines(const std::string& file, std::string_view text, char separator,
                                                    std::size_t most) {
  std::vector<Line> lines;
  const std::string ends{separator, '\r', '\n'};
  for (std::size_t number = 1; !text.empty() && lines.size() < most; ++number) {
    Line line{number, {}};
    for (char end = separator; end == separator;) {
      std::string& field = line.fields.emplace_back();
      if (const std::size_t quote = text.find_first_not_of(' ');
          quote != std::string_view::npos && text[quote] == '"') {
        text.remove_prefix(quote + 1);
        if (!take_quoted(text, field, number))
          throw invalid(
              fmt::format("{}, line {}: a quote is never closed; the file may be cut short", file, line.number));
      }
      const std::size_t stop = std::min(text.find_first_of(ends), text.size());
      field += text.substr(0, stop);
      end = stop < text.size() ? text[stop] : '\n';
      text.remove_prefix(std::min(stop + (text.substr(stop).starts_with("\r\n") ? 2 : 1), text.size()));
      if (line.fields.size() > kMostFields)
        throw invalid(fmt::format("{}, line {}: more than {} columns", file, line.number, kMostFields));
    }
    const auto is_blank = [](const std::string& field) { return bare(field).empty() || field == "\x1A"; };
    if (!std::ranges::all_of(line.fields, is_blank)) lines.push_back(std::move(line));
  }
  return lines;
}

std::optional<TextTable> TextTable::from_csv(const std::string& file, std::string_view text,
                                             const std::vector<std::string_view>& keys) {
  const auto is_header = [&](const Line& line) {
    return line.fields.size() > 1 && std::ranges::any_of(line.fields, [&](const std::string& field) {
             return std::ranges::count(keys, column_name(field)) > 0;
           });
  };
  std::optional<Error> failure;
  for (const char separator : {',', ';', '\t', '|'}) {
    try {
      std::size_t header = 0;
      // Line by line, since what follows the header makes sense only with the right separator.
      for (std::vector<Line> head; header < kMostTitleRows; ++header) {
        head = split_lines(file, text, separator, header + 1);
        if (head.size() <= header) header = kMostTitleRows;
        if (header == kMostTitleRows || is_header(head.back())) break;
      }
      if (header >= kMostTitleRows) continue;
      TextTable table;
      table.file_ = file;
      table.adopt(split_lines(file, text, separator, SIZE_MAX), header);
      table.find_decimal_mark(separator);
      return table;
    } catch (const Error& error) {
      if (!failure) failure = error;
    }
  }
  if (failure) throw invalid(failure->what());
  return std::nullopt;
}

void TextTable::adopt(std::vector<Line> lines, std::size_t header) {
  header_line_ = lines[header].number;
  for (const std::string& field : lines[header].fields) {
    const std::string name = column_name(field);
    if (!name.empty() && has(name)) throw invalid(fmt::format("{} has two columns called {}; remove one", file_, name));
    columns_.push_back(name);
    titles_.emplace_back(bare(field));
  }
  while (columns_.back().empty()) columns_.pop_back();
  for (Line& line : std::span(lines).subspan(header + 1)) {
    if (line.fields == lines[header].fields || line.fields.front().starts_with('#')) continue;
    while (line.fields.size() > columns_.size() && bare(line.fields.back()).empty()) line.fields.pop_back();
    // Some programs leave out an empty last field.
    if (line.fields.size() + 1 == columns_.size() && &line != &lines.back()) line.fields.emplace_back();
    if (line.fields.size() + 1 == columns_.size() && columns_.back() == "cell_index") line.fields.emplace_back();
    if (line.fields.size() != columns_.size()) {
      throw invalid(fmt::format("{}, line {}: {} fields, where the header has {}; mend or remove the line", file_,
                                line.number, line.fields.size(), columns_.size()));
    }
    rows_.push_back(std::move(line));
  }
}

// By the fields that can be read only one way. "1,234" alone follows the separator's custom.
void TextTable::find_decimal_mark(char separator) {
  std::int64_t for_comma = 0;
  for (const Line& row : rows_) {
    for (const std::string& field : row.fields) {
      for_comma += static_cast<int>(parse_number(bare(field), ',').has_value()) -
                   static_cast<int>(parse_number(bare(field), '.').has_value());
    }
    if (std::abs(for_comma) > 100) break;
  }
  const bool has_commas = std::ranges::any_of(rows_, [](const Line& row) {
    return std::ranges::any_of(row.fields, [](const std::string& field) {
      return field.find(',') != std::string::npos && parse_number(bare(field), ',');
    });
  });
  decimal_mark_ = for_comma > 0 || (for_comma == 0 && separator == ';' && has_commas) ? ',' : '.';
}

TextTable TextTable::from_records(const std::string& file, const Json& records) {
  TextTable table;
  table.file_ = file;
  table.is_json_ = true;
  for (const Json& record : records) {
    Line& row = table.rows_.emplace_back(Line{table.rows_.size() + 1, {}});
    if (!record.is_object())
      throw invalid(fmt::format("{}: a record of names and values was expected", table.place(row.number - 1)));
    for (const auto& [key, value] : record.items()) {
      if (!table.has(column_name(key))) table.columns_.push_back(column_name(key));
      if (table.columns_.size() > kMostFields)
        throw invalid(fmt::format("{} has more than {} columns", file, kMostFields));
      row.fields.resize(table.columns_.size());
      if (!value.is_null())
        row.fields[table.index_of(column_name(key))] = value.is_string() ? value.get<std::string>() : dump(value);
    }
  }
  for (Line& row : table.rows_) row.fields.resize(table.columns_.size());
  return table;
}

bool TextTable::has(std::string_view column) const { return std::ranges::count(columns_, column) > 0; }

std::size_t TextTable::index_of(std::string_view column) const {
  if (!has(column))
    throw invalid(fmt::format("{} has no column {}; it has {}", file_, column,
                              printable(fmt::to_string(fmt::join(columns_, ", ")))));
  return static_cast<std::size_t>(std::ranges::find(columns_, column) - columns_.begin());
}

std::string TextTable::place(std::size_t row) const {
  return fmt::format("{}, {} {}", file_, is_json_ ? "record" : "line", rows_[row].number);
}

std::string TextTable::place_of_header() const { return fmt::format("{}, line {}", file_, header_line_); }

Numbers TextTable::numbers(std::string_view column) const {
  const std::size_t index = index_of(column);
  Numbers values;
  values.reserve(rows());
  for (const Line& row : rows_) {
    const std::string_view field = bare(row.fields[index]);
    const auto value = parse_number(field, decimal_mark_);
    if (!value && !means_unknown(field)) {
      throw invalid(fmt::format("{}: {} is '{}', which is no number with '{}' as its decimal mark; mend the value",
                                place(values.size()), column, clipped(field, 40), decimal_mark_));
    }
    values.push_back(value.value_or(std::nan("")));
  }
  return values;
}

Numbers TextTable::whole_numbers(std::string_view column) const {
  const std::size_t index = index_of(column);
  const std::string three_zeros{decimal_mark_, '0', '0', '0'};
  for (std::size_t row = 0; row < rows(); ++row) {
    if (const std::string_view text = bare(rows_[row].fields[index]); text.size() <= 7 && text.ends_with(three_zeros)) {
      throw invalid(fmt::format("{}: {} is {}, which may mean thousands; write it without a {}", place(row), column,
                                in_quotes(text), decimal_mark_ == '.' ? "point" : "comma"));
    }
  }
  return numbers(column);
}

std::vector<std::string> TextTable::texts(std::string_view column) const {
  const std::size_t index = index_of(column);
  std::vector<std::string> values;
  values.reserve(rows());
  for (const Line& row : rows_) values.emplace_back(is_json_ ? row.fields[index] : unguard_formula(row.fields[index]));
  return values;
}

}  // namespace laptime
