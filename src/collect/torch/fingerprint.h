// A 64-bit multiplicative hash that stands for what it was made of.
#pragma once

#include <concepts>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace laptime::inline collect::torch {

class Fingerprint {
 public:
  void add(std::integral auto word) {
    value_ = (value_ ^ static_cast<std::uint64_t>(word)) * 0x9E37'79B9'7F4A'7C15;
    value_ ^= value_ >> 29;
  }

  // The last word overlaps the one before it.
  void add(std::string_view text) {
    const auto add_word = [&](std::size_t at) {
      std::uint64_t word = 0;
      std::memcpy(&word, &text[at], sizeof word);
      add(word);
    };
    add(text.size());
    if (text.size() < sizeof value_) {
      for (const char letter : text) add(letter);
      return;
    }
    for (std::size_t at = 0; at + sizeof value_ < text.size(); at += sizeof value_) add_word(at);
    add_word(text.size() - sizeof value_);
  }

  std::uint64_t value() const { return value_; }

 private:
  std::uint64_t value_ = 0x243F'6A88'85A3'08D3;
};

}  // namespace laptime::inline collect::torch
