#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace laptime::inline collect::inline sampler {

// A stretch of a file, or of memory.
struct Symbol {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::string name;
};

// Names the functions of an ELF file, demangled. It sorts them once, when the first is asked for.
class ElfIndex {
 public:
  explicit ElfIndex(const std::string& path);
  ElfIndex(const ElfIndex&) = delete;
  ElfIndex& operator=(const ElfIndex&) = delete;
  ~ElfIndex();

  // Null if no function holds that position in the file. It lasts as long as the index.
  const Symbol* find(std::uint64_t offset);
  // Empty if the file can't be read.
  std::string_view bytes() const;
  // In hexadecimal digits. Empty if it has none.
  const std::string& build_id() const;

 private:
  struct Contents;
  std::unique_ptr<Contents> contents_;
};

}  // namespace laptime::inline collect::inline sampler
