// Protocol Buffers' wire format. The messages that we need have a dozen fields, which is not worth a code generator
// and a library that must match the user's TensorFlow.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <string>
#include <string_view>

#include "recording/varint.h"

namespace laptime {

class ProtoMessage {
 public:
  ProtoMessage& integer(std::uint32_t field, std::integral auto value) {
    append_varint(bytes_, field << 3);
    append_varint(bytes_, static_cast<std::uint64_t>(value));
    return *this;
  }

  ProtoMessage& real(std::uint32_t field, double value) {
    append_varint(bytes_, field << 3 | 1);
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

  void append_as_field(std::string& out, std::uint32_t field) const { append_field(out, field, bytes_); }

 private:
  static void append_field(std::string& out, std::uint32_t field, std::string_view value) {
    append_varint(out, field << 3 | 2);
    append_varint(out, value.size());
    out += value;
  }

  std::string bytes_;
};

}  // namespace laptime
