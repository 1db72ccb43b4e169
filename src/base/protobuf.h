// Protocol Buffers' wire format. The messages that we need have a few dozen fields, which is not worth a code generator
// and a library that must match the user's TensorFlow.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>

#include "base/varint.h"

namespace laptime {

class ProtoMessage {
 public:
  ProtoMessage& integer(std::uint32_t field, std::integral auto value) {
    append_varint(bytes_, field << 3);
    append_varint(bytes_, static_cast<std::uint64_t>(value));
    return *this;
  }

  ProtoMessage& fixed(std::uint32_t field, std::uint64_t value) {
    append_varint(bytes_, field << 3 | 1);
    bytes_.append(std::bit_cast<std::array<char, sizeof value>>(value).data(), sizeof value);
    return *this;
  }

  ProtoMessage& real(std::uint32_t field, double value) { return fixed(field, std::bit_cast<std::uint64_t>(value)); }

  ProtoMessage& single(std::uint32_t field, float value) {
    append_varint(bytes_, field << 3 | 5);
    bytes_.append(std::bit_cast<std::array<char, sizeof value>>(value).data(), sizeof value);
    return *this;
  }
  ProtoMessage& text(std::uint32_t field, std::string_view value) {
    append_field(bytes_, field, value);
    return *this;
  }

  ProtoMessage& message(std::uint32_t field, const ProtoMessage& inner) { return text(field, inner.bytes_); }

  // Keeps its memory for the next use.
  ProtoMessage& clear() {
    bytes_.clear();
    return *this;
  }

  const std::string& bytes() const { return bytes_; }
  void append_as_field(std::string& out, std::uint32_t field) const { append_field(out, field, bytes_); }

 private:
  static void append_field(std::string& out, std::uint32_t field, std::string_view value) {
    append_varint(out, field << 3 | 2);
    append_varint(out, value.size());
    out += value;
  }

  std::string bytes_;
};

struct ProtoField {
  std::uint64_t number = 0;
  std::uint64_t integer = 0;
  std::string_view bytes;  // of a text, a message or a number of fixed size
};

// Empty at the end, and where the rest makes no sense.
inline std::optional<ProtoField> read_proto_field(ByteCursor& cursor) {
  const std::uint64_t tag = cursor.varint();
  ProtoField field{.number = tag >> 3};
  const std::uint64_t type = tag & 7;
  if (type == 0) field.integer = cursor.varint();
  if (type == 1 || type == 5) field.bytes = cursor.bytes(type == 1 ? 8 : 4);
  if (type == 2) field.bytes = cursor.bytes(cursor.varint());
  const bool is_sound = !cursor.failed() && field.number != 0 && (type <= 2 || type == 5);
  return is_sound ? std::optional(field) : std::nullopt;
}

// A message's fields, for a range-based loop.
class ProtoFields {
 public:
  explicit ProtoFields(std::string_view bytes) : cursor_(bytes), field_(read_proto_field(cursor_)) {}

  ProtoFields begin() const { return *this; }
  static std::default_sentinel_t end() { return {}; }
  bool operator==(std::default_sentinel_t /*end*/) const { return !field_; }
  ProtoField operator*() const { return field_.value_or(ProtoField()); }
  void operator++() { field_ = read_proto_field(cursor_); }

  // One that is missing has its default, as in the format.
  ProtoField find(std::uint64_t number) const {
    for (const ProtoField& field : *this) {
      if (field.number == number) return field;
    }
    return {};
  }

 private:
  ByteCursor cursor_;
  std::optional<ProtoField> field_;
};

}  // namespace laptime
