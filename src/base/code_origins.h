// cloudpickle, which joblib, Dask and Ray use, erases the file's name from the code that it sends by value. So the
// sender notes the name here, and the worker looks it up by what the code has kept.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string_view>

namespace laptime {

inline constexpr std::string_view kErasedFileName = "<dynamic-code>";

// Never 0.
std::uint64_t code_key(std::string_view qualified_name, std::int64_t first_line, std::string_view line_table);

// An append-only log in shared memory that starts as zeros. It has no locks: storing an entry's key publishes it.
class CodeOrigins {
 public:
  // Does nothing once it is full.
  void add(std::uint64_t key, std::string_view file);
  // The newest, since an edited cell may have the same key as before.
  std::optional<std::string_view> find(std::uint64_t key) const;
  // Only while nobody else uses it.
  void clear();

 private:
  static constexpr std::size_t kMostEntries = 4096;

  std::size_t size() const;
  std::string_view name_at(std::size_t offset) const;
  std::optional<std::size_t> keep_name(std::string_view file);

  std::atomic<std::size_t> entries_;
  std::atomic<std::size_t> name_bytes_;
  std::array<std::atomic<std::uint64_t>, kMostEntries> keys_;
  std::array<std::uint16_t, kMostEntries> offsets_;
  std::array<char, std::size_t{1} << 16> names_;  // each ends with a zero
};

}  // namespace laptime
