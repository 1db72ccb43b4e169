#include "collect/events/row_track.h"

#include <algorithm>
#include <cstring>

#include "base/varint.h"

namespace laptime::inline collect::inline events {
namespace {

constexpr std::size_t kCapacity = sizeof(EventBuffer::rows);
constexpr std::size_t kHeadBytes = 3;
constexpr std::size_t kMostKeptBytes = std::size_t{16} << 20;
constexpr unsigned kBegins = 1;
constexpr unsigned kEnds = 2;

struct Fragment {
  unsigned flags = 0;
  std::string_view bytes;
};

std::optional<Fragment> take_fragment(ByteCursor& cursor) {
  const std::string_view head = cursor.bytes(kHeadBytes);
  if (cursor.failed()) return std::nullopt;
  std::uint16_t size = 0;
  std::memcpy(&size, head.data(), sizeof size);
  const Fragment fragment{static_cast<unsigned char>(head[2]), cursor.bytes(size)};
  return cursor.failed() ? std::nullopt : std::optional(fragment);
}

std::string tagged(RowTag tag, std::string_view contents) { return static_cast<char>(tag) + std::string(contents); }

}  // namespace

RowTrack::~RowTrack() {
  // The last chance, so any free buffer will do.
  most_backlog_ = kBufferCount;
  retry();
  if (buffer_ != nullptr) pool_->end_track(*buffer_, /*is_whole=*/kept_.empty() && !has_overflowed_);
}

std::size_t RowTrack::put_fragments(std::string_view record, std::size_t sent) {
  while (sent < record.size()) {
    const std::uint16_t size = std::min(record.size() - sent, kCapacity - kHeadBytes) & UINT16_MAX;
    if (buffer_ == nullptr || filled_ + kHeadBytes + size > kCapacity) [[unlikely]] {
      EventBuffer* next = pool_->next(buffer_, label_, most_backlog_);
      if (next == nullptr) break;
      buffer_ = next;
      filled_ = 0;
    }
    char* const head = &buffer_->rows[filled_];
    std::memcpy(head, &size, sizeof size);
    head[2] = static_cast<char>((sent == 0 ? kBegins : 0) | (sent + size == record.size() ? kEnds : 0));
    std::memcpy(head + kHeadBytes, &record[sent], size);
    sent += size;
    filled_ += kHeadBytes + size;
    buffer_->filled.store(static_cast<std::uint32_t>(filled_), std::memory_order_release);
  }
  return sent;
}

void RowTrack::end_with(pid_t thread) {
  label_.thread = thread;
  if (buffer_ != nullptr) buffer_->label.thread = thread;
}

void RowTrack::retry() {
  for (; !kept_.empty(); kept_.pop_front()) {
    sent_of_first_ = put_fragments(kept_.front(), sent_of_first_);
    if (sent_of_first_ < kept_.front().size()) return;
    kept_bytes_ -= std::exchange(sent_of_first_, 0) + sizeof(std::string);
  }
}

bool RowTrack::put_record(std::string_view record) {
  if (label_.kind != TrackLabel::Kind::kMainRows) return put_fragments(record, 0) == record.size();
  retry();
  if (kept_bytes_ > kMostKeptBytes) {
    has_overflowed_ = true;
    return false;
  }
  kept_bytes_ += kept_.emplace_back(record).size() + sizeof(std::string);
  retry();
  return true;
}

bool RowTrack::begin() {
  if (!writer_.empty() && put_record(tagged(RowTag::kWriter, writer_))) writer_.clear();
  return writer_.empty();
}

bool RowTrack::put_row(RowTag tag, const Schema& schema, Nanos time, std::span<const Value> values) {
  const auto table = static_cast<std::size_t>(std::ranges::find(tables_, &schema) - tables_.begin());
  if (table == tables_.size()) [[unlikely]] {
    if (!begin() || !put_record(tagged(RowTag::kSchema, encode_definition(0, schema)))) return false;
    tables_.push_back(&schema);
  }
  std::size_t most_bytes = (3 + values.size()) * kLongestVarint;
  for (const Value& value : values) most_bytes += value.text ? value.text->size() : 0;
  if (record_.size() < most_bytes) record_.resize(most_bytes);
  char* at = record_.data();
  *at++ = static_cast<char>(tag);
  at = put_varint(put_varint(at, table), zigzag(time));
  for (std::size_t column = 0; const Value& value : values) {
    if (schema.columns.at(column++).type != ColumnType::kText) {
      at = put_varint(at, zigzag(value.integer));
    } else {
      at = put_varint(at, value.text ? value.text->size() + 1 : 0);
      if (value.text) at += value.text->copy(at, value.text->size());
    }
  }
  return put_record({record_.data(), at});
}

void RowTrack::append(const Schema& schema, Nanos time, std::span<const Value> values) {
  if (!put_row(RowTag::kRow, schema, time, values)) ++lost_[&schema];
}

void RowTrack::append_fallback(const Schema& schema, Nanos time, std::span<const Value> values) {
  put_row(RowTag::kFallbackRow, schema, time, values);
}

bool RowTrack::retract_fallbacks() { return tables_.empty() || put_record(tagged(RowTag::kRetraction, "")); }

std::optional<WriterInfo> RowDecoder::writer_of(std::string_view fragments) {
  ByteCursor cursor(fragments);
  const std::string_view record = take_fragment(cursor).value_or(Fragment()).bytes;
  return record.starts_with(static_cast<char>(RowTag::kWriter)) ? decode_writer(record.substr(1)) : std::nullopt;
}

void RowDecoder::decode(std::string_view fragments, RowSink& file) {
  ByteCursor cursor(fragments);
  while (const auto fragment = take_fragment(cursor)) {
    if (fragment->flags == (kBegins | kEnds)) {
      take_record(fragment->bytes, file);
      continue;
    }
    if ((fragment->flags & kBegins) != 0) unfinished_.clear();
    unfinished_ += fragment->bytes;
    if ((fragment->flags & kEnds) != 0) take_record(std::exchange(unfinished_, {}), file);
  }
}

void RowDecoder::take_record(std::string_view record, RowSink& file) {
  const auto is = [&](RowTag tag) { return record.starts_with(static_cast<char>(tag)); };
  if (is(RowTag::kRow)) {
    write_row(record.substr(1), file);
  } else if (is(RowTag::kFallbackRow)) {
    fallbacks_.emplace_back(record.substr(1));
  } else if (is(RowTag::kRetraction)) {
    fallbacks_.clear();
  } else if (is(RowTag::kSchema)) {
    const auto defined = decode_schema(record.substr(1));
    tables_.push_back(defined ? &schemas_->try_emplace(std::string(record), defined->schema).first->second : nullptr);
  }
}

void RowDecoder::write_row(std::string_view row, RowSink& file) {
  ByteCursor cursor(row);
  const std::uint64_t table = cursor.varint();
  if (table >= tables_.size() || tables_[table] == nullptr) return;
  const Nanos time = cursor.signed_varint();
  values_.clear();
  for (const Column& column : tables_[table]->columns) {
    if (column.type != ColumnType::kText) {
      values_.emplace_back(cursor.signed_varint());
    } else {
      const std::uint64_t length_plus_one = cursor.varint();
      values_.push_back(length_plus_one == 0 ? Value(std::nullopt) : Value(cursor.bytes(length_plus_one - 1)));
    }
  }
  if (!cursor.failed()) file.append(*tables_[table], time, values_);
}

void RowDecoder::write_fallbacks(RowSink& file) {
  for (const std::string& row : std::exchange(fallbacks_, {})) write_row(row, file);
}

}  // namespace laptime::inline collect::inline events
