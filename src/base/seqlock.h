#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <optional>

namespace laptime {

// A seqlock for shared memory that starts as zeros: one writer, and readers in other processes that retry instead of
// waiting. `Value` consists of 64-bit words.
template <typename Value>
class Seqlock {
 public:
  void store(const Value& value) {
    const auto words = std::bit_cast<Words>(value);
    // Odd already if the writer before was killed in the middle of a store.
    const std::uint64_t version = version_.load(std::memory_order_relaxed) | 1;
    version_.store(version, std::memory_order_relaxed);
    for (std::size_t index = 0; index < words.size(); ++index)
      words_[index].store(words[index], std::memory_order_release);
    version_.store(version + 1, std::memory_order_release);
  }

  // Empty before the first store, and while the writer is held up in the middle of one.
  std::optional<Value> load() const {
    for (int attempt = 0; attempt < 100; ++attempt) {
      const std::uint64_t version = version_.load(std::memory_order_acquire);
      if (version == 0) break;
      Words words;
      for (std::size_t index = 0; index < words.size(); ++index)
        words[index] = words_[index].load(std::memory_order_acquire);
      if (version % 2 == 0 && version == version_.load(std::memory_order_relaxed)) return std::bit_cast<Value>(words);
    }
    return std::nullopt;
  }

 private:
  using Words = std::array<std::int64_t, sizeof(Value) / sizeof(std::int64_t)>;

  std::atomic<std::uint64_t> version_;  // odd during a store
  std::array<std::atomic<std::int64_t>, std::tuple_size_v<Words>> words_;
};

}  // namespace laptime
