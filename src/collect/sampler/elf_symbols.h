#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace laptime::inline collect::inline sampler {

// A stretch of a file, or of memory.
struct Symbol {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::string name;
};

// The functions that hold any of `offsets`, which are sorted positions in the file. Names are demangled. It passes over
// the symbols once and keeps nothing, since PyTorch has half a million. A file that can't be read has none.
std::vector<Symbol> find_elf_symbols(const std::string& path, std::span<const std::uint64_t> offsets);

// The same for many questions, outside the program. It sorts the functions once, when the first is asked for.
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
