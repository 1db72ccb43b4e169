#include "collect/sampler/library_imports.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <span>

namespace laptime::inline collect::inline sampler {
namespace {

#ifdef __x86_64__
bool fills_import_slot(std::uint64_t type) { return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT; }
#elif defined(__aarch64__)
bool fills_import_slot(std::uint64_t type) { return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT; }
#else
bool fills_import_slot(std::uint64_t /*type*/) { return false; }
#endif

const Elf64_Phdr* segment_of(const dl_phdr_info& library, std::uint32_t type) {
  const std::span segments(library.dlpi_phdr, library.dlpi_phnum);
  const auto found = std::ranges::find(segments, type, &Elf64_Phdr::p_type);
  return found != segments.end() ? &*found : nullptr;
}

class DynamicSection {
 public:
  DynamicSection(Address base, const Elf64_Phdr& segment)
      : base_(base),
        entries_(std::bit_cast<const Elf64_Dyn*>(base + segment.p_vaddr), segment.p_memsz / sizeof(Elf64_Dyn)) {}

  // 0 if there is none.
  std::uint64_t value(std::int64_t tag) const {
    const auto found = std::ranges::find(entries_, tag, &Elf64_Dyn::d_tag);
    return found != entries_.end() ? found->d_un.d_val : 0;
  }

  // glibc has added the base already, and musl has not.
  template <typename Entry>
  const Entry* table(std::int64_t tag) const {
    const Address address = value(tag);
    return std::bit_cast<const Entry*>(address < base_ ? base_ + address : address);
  }

  std::span<const Elf64_Rela> relocations(std::int64_t tag, std::int64_t size_tag) const {
    return {table<Elf64_Rela>(tag), value(size_tag) / sizeof(Elf64_Rela)};
  }

 private:
  Address base_;
  std::span<const Elf64_Dyn> entries_;
};

}  // namespace

// The loader has made the whole pages of the RELRO segment read-only.
bool write_slot(const dl_phdr_info& library, Address slot, Address value) {
  const auto page_size = static_cast<Address>(sysconf(_SC_PAGESIZE));
  const Address page = slot & ~(page_size - 1);
  const Elf64_Phdr* relro = segment_of(library, PT_GNU_RELRO);
  const bool is_protected = relro != nullptr && slot >= library.dlpi_addr + relro->p_vaddr &&
                            page + page_size <= library.dlpi_addr + relro->p_vaddr + relro->p_memsz;
  if (is_protected && mprotect(std::bit_cast<void*>(page), page_size, PROT_READ | PROT_WRITE) != 0) return false;
  std::bit_cast<std::atomic<Address>*>(slot)->store(value);
  if (is_protected) mprotect(std::bit_cast<void*>(page), page_size, PROT_READ);
  return true;
}

bool library_holds(const dl_phdr_info& library, Address address) {
  return std::ranges::any_of(std::span(library.dlpi_phdr, library.dlpi_phnum), [&](const Elf64_Phdr& segment) {
    return segment.p_type == PT_LOAD && address - library.dlpi_addr - segment.p_vaddr < segment.p_memsz;
  });
}

void for_each_import(const dl_phdr_info& library, const std::function<void(const ImportSlot&)>& visit) {
  const Elf64_Phdr* segment = segment_of(library, PT_DYNAMIC);
  if (segment == nullptr) return;
  const DynamicSection section(library.dlpi_addr, *segment);
  const auto* symbols = section.table<Elf64_Sym>(DT_SYMTAB);
  const auto* names = section.table<char>(DT_STRTAB);
  // The relative relocations come first, and name no symbol.
  const auto data = section.relocations(DT_RELA, DT_RELASZ);
  const auto named_data = data.subspan(std::min(data.size(), section.value(DT_RELACOUNT)));
  for (const auto relocations : {section.relocations(DT_JMPREL, DT_PLTRELSZ), named_data}) {
    for (const Elf64_Rela& relocation : relocations) {
      if (!fills_import_slot(ELF64_R_TYPE(relocation.r_info))) continue;
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
      visit({names + symbol.st_name, library.dlpi_addr + relocation.r_offset,
             symbol.st_shndx != SHN_UNDEF ? library.dlpi_addr + symbol.st_value : 0});
    }
  }
}

bool redirect_import(const dl_phdr_info& library, std::string_view function, void* replacement) {
  bool is_found = false;
  bool is_written = true;
  for_each_import(library, [&](const ImportSlot& import) {
    if (import.definition != 0 || import.function != function) return;
    is_found = true;
    is_written &= write_slot(library, import.slot, address_of(replacement));
  });
  return is_found && is_written;
}

}  // namespace laptime::inline collect::inline sampler
