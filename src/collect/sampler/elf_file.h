// Bounds-checked views of an ELF file's bytes, which may be damaged.
#pragma once

#include <elf.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

namespace laptime::inline collect::inline sampler {

class ElfFile {
 public:
  explicit ElfFile(std::string_view bytes) : bytes_(bytes) {
    const auto header = array<Elf64_Ehdr>(0, 1);
    if (header.empty() || std::memcmp(header[0].e_ident, ELFMAG "\2", SELFMAG + 1) != 0) return;
    sections_ = array<Elf64_Shdr>(header[0].e_shoff, header[0].e_shnum);
    section_names_ = header[0].e_shstrndx;
  }

  // Empty unless all of them lie in the file.
  template <typename Entry>
  std::span<const Entry> array(std::uint64_t offset, std::uint64_t count) const {
    const std::size_t size = bytes_.size();
    if (offset > size || count > (size - offset) / sizeof(Entry) || offset % alignof(Entry) != 0) return {};
    return {reinterpret_cast<const Entry*>(bytes_.data() + offset), count};
  }
  template <typename Entry>
  std::span<const Entry> entries(const Elf64_Shdr& section) const {
    return array<Entry>(section.sh_offset, section.sh_size / sizeof(Entry));
  }

  std::span<const Elf64_Shdr> sections() const { return sections_; }
  // An empty one if there is none.
  Elf64_Shdr section(std::string_view name) const {
    const auto found =
        std::ranges::find(sections_, name, [&](const Elf64_Shdr& one) { return text(section_names_, one.sh_name); });
    return found != sections_.end() ? *found : Elf64_Shdr{};
  }
  // From the string table with that index.
  std::string_view text(std::size_t table, std::size_t start) const {
    constexpr std::size_t kLongest = 16 << 10;
    const auto all = table < sections_.size() ? entries<char>(sections_[table]) : std::span<const char>();
    if (start >= all.size()) return "";
    return {&all[start], strnlen(&all[start], std::min(all.size() - start, kLongest))};
  }

 private:
  std::string_view bytes_;
  std::span<const Elf64_Shdr> sections_;
  std::size_t section_names_ = 0;
};

}  // namespace laptime::inline collect::inline sampler
