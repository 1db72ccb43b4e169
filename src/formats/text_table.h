// Reads a table from CSV or from JSON records, however a spreadsheet or an editor has saved it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/frame.h"
#include "formats/saved_text.h"

namespace laptime {

class TextTable {
 public:
  // The header is the first row that has a column called one of `keys`. Empty if there is none.
  static std::optional<TextTable> from_csv(const std::string& file, std::string_view text,
                                           const std::vector<std::string_view>& keys);
  static TextTable from_records(const std::string& file, const Json& records);

  const std::string& file() const { return file_; }
  // In lower case, with underscores for spaces.
  const std::vector<std::string>& columns() const { return columns_; }
  // As the file spells them.
  const std::vector<std::string>& titles() const { return titles_; }
  bool has(std::string_view column) const;
  std::size_t rows() const { return rows_.size(); }

  // Both throw if the column is missing; the first also at a field that is no number.
  Numbers numbers(std::string_view column) const;
  std::vector<std::string> texts(std::string_view column) const;
  // Also throws at 4.000, which would silently be four where a point parts thousands.
  Numbers whole_numbers(std::string_view column) const;
  // Where a row is, for a message.
  std::string place(std::size_t row) const;
  std::string place_of_header() const;
  // Puts the row's place in front of what `work` throws.
  template <typename Work>
  void at_row(std::size_t row, const Work& work) const {
    try {
      work();
    } catch (const Error& error) {
      throw invalid(place(row) + ": " + error.what());
    }
  }

 private:
  struct Line {
    std::size_t number = 0;
    std::vector<std::string> fields;
  };

  static std::vector<Line> split_lines(const std::string& file, std::string_view text, char separator,
                                       std::size_t most);
  void adopt(std::vector<Line> lines, std::size_t header);
  void find_decimal_mark(char separator);
  std::size_t index_of(std::string_view column) const;

  std::string file_;
  std::vector<std::string> columns_;
  std::vector<std::string> titles_;
  std::vector<Line> rows_;
  std::size_t header_line_ = 1;
  char decimal_mark_ = '.';
  bool is_json_ = false;
};

}  // namespace laptime
