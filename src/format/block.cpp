#include "format/block.h"

#include <algorithm>
#include <map>
#include <stdexcept>
#include <utility>

#include "base/varint.h"
#include "format/block_texts.h"
#include "format/largest_time.h"

namespace laptime::inline format {
namespace {

constexpr std::size_t kFullTextBytes = std::size_t{4} << 20;

enum class Encoding : std::uint8_t { kAllNull = 0, kConstant = 1, kEveryRow = 2, kWithNulls = 3 };

struct StoredColumn {
  Encoding encoding = Encoding::kAllNull;
  std::string_view bytes;
};

// Every `stride`th value, from the first.
struct ColumnView {
  const std::int64_t* first;
  std::size_t stride;
  std::size_t rows;

  std::int64_t operator[](std::size_t row) const { return first[row * stride]; }
};

// Differences wrap, so any two integers have one.
std::int64_t wrapping_add(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
}
std::int64_t wrapping_subtract(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) - static_cast<std::uint64_t>(b));
}

Encoding encode_integers(ColumnView values, std::string& out) {
  bool constant = true;
  bool any_null = false;
  for (std::size_t row = 0; row < values.rows; ++row) {
    constant &= values[row] == values[0];
    any_null |= values[row] == kNull;
  }
  if (constant && any_null) return Encoding::kAllNull;
  if (constant) {
    append_signed(out, values[0]);
    return Encoding::kConstant;
  }
  const std::size_t mask_bytes = any_null ? (values.rows + 7) / 8 : 0;
  out.resize(mask_bytes + values.rows * kLongestVarint);
  char* const start = out.data();
  char* at = start + mask_bytes;
  std::int64_t previous = 0;
  for (std::size_t row = 0; row < values.rows; ++row) {
    const std::int64_t value = values[row];
    if (value == kNull) continue;
    if (any_null) start[row / 8] = static_cast<char>(start[row / 8] | (1 << (row % 8)));
    at = put_varint(at, zigzag(wrapping_subtract(value, std::exchange(previous, value))));
  }
  out.resize(static_cast<std::size_t>(at - start));
  return any_null ? Encoding::kWithNulls : Encoding::kEveryRow;
}

Encoding encode_texts(const ColumnView& indices, const std::vector<std::string>& texts, std::string& out) {
  for (std::size_t row = 0; row < indices.rows; ++row) {
    if (indices[row] == kNull) {
      append_varint(out, 0);
    } else {
      const std::string& text = texts[static_cast<std::size_t>(indices[row])];
      append_varint(out, text.size() + 1);
      out += text;
    }
  }
  return Encoding::kEveryRow;
}

void append_column(std::string& out, Encoding encoding, std::string& bytes) {
  append_varint(out, bytes.size() << 2 | static_cast<std::uint64_t>(encoding));
  out += bytes;
  bytes.clear();
}

bool is_numeric(ColumnType type) { return type == ColumnType::kInteger || type == ColumnType::kRate; }

// Position 0 holds the times.
StoredColumn locate(const Block& block, std::size_t position) {
  ByteCursor cursor({block.data, block.size});
  for (std::size_t skipped = 0; skipped < position; ++skipped) cursor.bytes(cursor.varint() >> 2);
  const std::uint64_t head = cursor.varint();
  const StoredColumn column{static_cast<Encoding>(head & 3), cursor.bytes(head >> 2)};
  return cursor.failed() ? StoredColumn{} : column;
}

void decode_integers(const StoredColumn& column, std::size_t rows, std::vector<std::int64_t>& out) {
  out.resize(rows);
  ByteCursor cursor(column.bytes);
  std::int64_t value = 0;
  if (column.encoding == Encoding::kConstant) {
    std::ranges::fill(out, cursor.signed_varint());
  } else if (column.encoding == Encoding::kEveryRow) {
    for (std::int64_t& entry : out) entry = value = wrapping_add(value, cursor.signed_varint());
  } else if (column.encoding == Encoding::kWithNulls) {
    const std::string_view present = cursor.bytes((rows + 7) / 8);
    for (std::size_t row = 0; row < rows && !cursor.failed(); ++row) {
      const bool known = ((present[row / 8] >> (row % 8)) & 1) != 0;
      if (known) value = wrapping_add(value, cursor.signed_varint());
      out[row] = known ? value : kNull;
    }
  }
  if (column.encoding == Encoding::kAllNull || cursor.failed()) std::ranges::fill(out, kNull);
}

}  // namespace

void BlockBuilder::add_row(Nanos time, std::span<const Value> values) {
  if (values.size() != schema_.columns.size()) throw std::logic_error("a row does not fit table " + schema_.table);
  times_.push_back(time);
  for (const Value& value : values) {
    values_.push_back(value.text ? std::ssize(texts_) : value.integer);
    if (value.text) text_bytes_ += texts_.emplace_back(*value.text).size();
  }
}

void BlockBuilder::add_row(Nanos time, std::span<const std::int64_t> values) {
  if (values.size() != schema_.columns.size()) throw std::logic_error("a row does not fit table " + schema_.table);
  times_.push_back(time);
  values_.insert(values_.end(), values.begin(), values.end());
}

std::span<std::int64_t> BlockBuilder::add_rows(std::span<const Nanos> times) {
  times_.insert(times_.end(), times.begin(), times.end());
  values_.resize(times_.size() * schema_.columns.size());
  return std::span(values_).last(times.size() * schema_.columns.size());
}

bool BlockBuilder::full() const {
  return rows() >= kMostRows || values_.size() + schema_.columns.size() > kMostValues || text_bytes_ >= kFullTextBytes;
}

void BlockBuilder::encode(std::string& out) {
  const auto [earliest, latest] = std::ranges::minmax(times_);
  append_varint(out, rows());
  append_signed(out, earliest);
  append_varint(out, static_cast<std::uint64_t>(latest - earliest));
  for (Nanos& time : times_) time -= earliest;
  append_column(out, encode_integers({times_.data(), 1, rows()}, scratch_), scratch_);
  for (std::size_t index = 0; index < schema_.columns.size(); ++index) {
    const ColumnView column{&values_[index], schema_.columns.size(), rows()};
    const bool text = schema_.columns[index].type == ColumnType::kText;
    append_column(out, text ? encode_texts(column, texts_, scratch_) : encode_integers(column, scratch_), scratch_);
  }
  times_.clear();
  values_.clear();
  texts_.clear();
  text_bytes_ = 0;
}

std::optional<Block> Block::parse(std::string_view bytes) {
  ByteCursor cursor(bytes);
  const std::uint64_t rows = cursor.varint();
  const Nanos earliest = cursor.signed_varint();
  const std::uint64_t length = cursor.varint();
  const bool times_fit = earliest > -kLargestTime && earliest < kLargestTime && length < kLargestTime;
  if (cursor.failed() || rows == 0 || rows > kMostRows || !times_fit) return std::nullopt;
  return Block{.data = cursor.rest().data(),
               .size = static_cast<std::uint32_t>(cursor.rest().size()),
               .rows = static_cast<std::uint32_t>(rows),
               .earliest = earliest,
               .latest = earliest + static_cast<Nanos>(length)};
}

void Block::read_times(std::vector<Nanos>& out) const {
  decode_integers(locate(*this, 0), rows, out);
  for (Nanos& time : out) time = earliest + std::clamp<Nanos>(time, 0, latest - earliest);
}

void Block::read_integers(std::size_t column, std::vector<std::int64_t>& out) const {
  decode_integers(is_numeric(schema->columns[column].type) ? locate(*this, column + 1) : StoredColumn{}, rows, out);
}

bool ColumnWalk::read_integers(std::size_t column, std::vector<std::int64_t>& out) {
  ByteCursor cursor({rest_.data, rest_.size});
  for (; position_ <= column; ++position_) cursor.bytes(cursor.varint() >> 2);
  rest_.data = cursor.rest().data();
  rest_.size = cursor.failed() ? 0 : static_cast<std::uint32_t>(cursor.rest().size());
  const StoredColumn stored = locate(rest_, 0);
  if (stored.encoding == Encoding::kAllNull || !is_numeric(rest_.schema->columns[column].type)) return false;
  decode_integers(stored, rest_.rows, out);
  return true;
}

void Block::read_texts(std::size_t column, std::vector<std::optional<std::string_view>>& out) const {
  out.assign(rows, std::nullopt);
  if (schema->columns[column].type != ColumnType::kText) return;
  ByteCursor cursor(locate(*this, column + 1).bytes);
  for (auto& entry : out) {
    const std::uint64_t length_plus_one = cursor.varint();
    if (length_plus_one != 0) entry = cursor.bytes(length_plus_one - 1);
  }
  if (cursor.failed()) out.assign(rows, std::nullopt);
}

std::optional<std::string> with_edited_texts(const Block& block, const TextEdit& edit) {
  std::map<std::size_t, std::string> edited;  // by position
  std::vector<std::optional<std::string_view>> texts;
  for (std::size_t column = 0; column < block.schema->columns.size(); ++column) {
    if (block.schema->columns[column].type != ColumnType::kText) continue;
    block.read_texts(column, texts);
    if (!edit(block, column, texts)) continue;
    std::string& bytes = edited[column + 1];
    for (const auto& text : texts) {
      append_varint(bytes, text ? text->size() + 1 : 0);
      bytes += text.value_or("");
    }
  }
  if (edited.empty()) return std::nullopt;
  std::string out;
  for (std::size_t position = 0; position <= block.schema->columns.size(); ++position) {
    const StoredColumn stored = locate(block, position);
    const auto [entry, is_unchanged] = edited.try_emplace(position, stored.bytes);
    append_column(out, is_unchanged ? stored.encoding : Encoding::kEveryRow, entry->second);
  }
  return out;
}

}  // namespace laptime::inline format
