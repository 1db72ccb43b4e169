#include "collect/memory/local_slots.h"

#include <map>

#include "collect/sampler/elf_file.h"

namespace laptime::inline collect::inline memory {

std::vector<LocalSlot> find_local_slots(std::string_view bytes, std::string_view prefix) {
  const ElfFile file(bytes);
  const Elf64_Shdr table = file.section(".got");
  const Elf64_Shdr symbols = file.section(".symtab");
  std::map<std::uint64_t, std::uint64_t> slots;  // by target
  for (const Elf64_Rela& one : file.entries<Elf64_Rela>(file.section(".rela.dyn"))) {
    if (ELF64_R_SYM(one.r_info) == 0 && one.r_offset - table.sh_addr < table.sh_size)
      slots[static_cast<std::uint64_t>(one.r_addend)] = one.r_offset;
  }
  // Only those few names are read, since all of them take tens of megabytes.
  std::vector<LocalSlot> found;
  for (const Elf64_Sym& symbol : file.entries<Elf64_Sym>(symbols)) {
    const auto slot = ELF64_ST_TYPE(symbol.st_info) == STT_FUNC ? slots.find(symbol.st_value) : slots.end();
    const std::string_view name = slot != slots.end() ? file.text(symbols.sh_link, symbol.st_name) : "";
    if (!name.empty() && name.starts_with(prefix)) found.push_back({std::string(name), slot->second, slot->first});
  }
  return found;
}

}  // namespace laptime::inline collect::inline memory
