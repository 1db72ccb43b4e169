#include "collect/memory/local_slots.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <span>

namespace laptime::inline collect::inline memory {
namespace {

// Empty unless all of them lie in the file.
template <typename Entry>
std::span<const Entry> entries_in(std::string_view file, std::uint64_t offset, std::uint64_t bytes) {
  if (offset > file.size() || bytes > file.size() - offset) return {};
  const char* start = file.data() + offset;
  if (reinterpret_cast<std::uintptr_t>(start) % alignof(Entry) != 0) return {};
  return {reinterpret_cast<const Entry*>(start), bytes / sizeof(Entry)};
}

std::string_view name_in(std::span<const char> names, std::size_t start) {
  constexpr std::size_t kLongest = 256;
  if (start >= names.size()) return "";
  return {&names[start], strnlen(&names[start], std::min(names.size() - start, kLongest))};
}

}  // namespace

std::vector<LocalSlot> find_local_slots(std::string_view file, std::string_view prefix) {
  const auto header = entries_in<Elf64_Ehdr>(file, 0, sizeof(Elf64_Ehdr));
  if (header.empty()) return {};
  const auto sections = entries_in<Elf64_Shdr>(file, header[0].e_shoff, header[0].e_shnum * sizeof(Elf64_Shdr));
  const auto texts_of = [&](std::size_t index) {
    return index < sections.size() ? entries_in<char>(file, sections[index].sh_offset, sections[index].sh_size)
                                   : std::span<const char>();
  };
  const auto section = [&](std::string_view name) {
    const auto found = std::ranges::find(
        sections, name, [&](const Elf64_Shdr& one) { return name_in(texts_of(header[0].e_shstrndx), one.sh_name); });
    return found != sections.end() ? *found : Elf64_Shdr{};
  };
  const Elf64_Shdr table = section(".got");
  const Elf64_Shdr relocations = section(".rela.dyn");
  const Elf64_Shdr symbols = section(".symtab");

  std::map<std::uint64_t, std::uint64_t> slots;  // by target
  for (const Elf64_Rela& one : entries_in<Elf64_Rela>(file, relocations.sh_offset, relocations.sh_size)) {
    if (ELF64_R_SYM(one.r_info) == 0 && one.r_offset - table.sh_addr < table.sh_size)
      slots[static_cast<std::uint64_t>(one.r_addend)] = one.r_offset;
  }
  // Only those few names are read, since all of them take tens of megabytes.
  std::vector<LocalSlot> found;
  for (const Elf64_Sym& symbol : entries_in<Elf64_Sym>(file, symbols.sh_offset, symbols.sh_size)) {
    const auto slot = ELF64_ST_TYPE(symbol.st_info) == STT_FUNC ? slots.find(symbol.st_value) : slots.end();
    const std::string_view name = slot != slots.end() ? name_in(texts_of(symbols.sh_link), symbol.st_name) : "";
    if (!name.empty() && name.starts_with(prefix)) found.push_back({std::string(name), slot->second, slot->first});
  }
  return found;
}

}  // namespace laptime::inline collect::inline memory
