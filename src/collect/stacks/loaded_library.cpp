#include "collect/stacks/loaded_library.h"

#include <elf.h>

#include <cstring>
#include <string>

namespace laptime::inline collect::inline stacks {
namespace {

constexpr std::size_t kMostSegments = 64;
constexpr std::size_t kMostDynamicEntries = 256;
constexpr std::uint32_t kLongestHashChain = 256;

}  // namespace

LoadedLibrary::LoadedLibrary(RemoteMemory& memory, Address start) : memory_(&memory) {
  const auto header = memory.load<Elf64_Ehdr>(start);
  if (!header || std::memcmp(header->e_ident, ELFMAG "\2", SELFMAG + 1) != 0) return;
  Address dynamic = 0;
  for (std::size_t index = std::min<std::size_t>(header->e_phnum, kMostSegments); index-- > 0;) {
    const auto segment = memory.load<Elf64_Phdr>(start + header->e_phoff + (index * sizeof(Elf64_Phdr)));
    if (!segment) return;
    if (segment->p_type == PT_LOAD) bias_ = start - (segment->p_vaddr - segment->p_offset);
    if (segment->p_type == PT_DYNAMIC) dynamic = segment->p_vaddr;
  }
  for (std::size_t index = 0; dynamic != 0 && index < kMostDynamicEntries; ++index) {
    const auto entry = memory.load<Elf64_Dyn>(bias_ + dynamic + (index * sizeof(Elf64_Dyn)));
    if (!entry || entry->d_tag == DT_NULL) return;
    // glibc relocates these in place, and musl does not.
    const Address address = entry->d_un.d_ptr + (entry->d_un.d_ptr < bias_ ? bias_ : 0);
    if (entry->d_tag == DT_SYMTAB) symbols_ = address;
    if (entry->d_tag == DT_STRTAB) names_ = address;
    if (entry->d_tag == DT_GNU_HASH) gnu_hash_ = address;
    if (entry->d_tag == DT_HASH) sysv_hash_ = address;
  }
}

Address LoadedLibrary::find(std::string_view name) const {
  if (gnu_hash_ != 0) return find_by_gnu_hash(name);
  return sysv_hash_ != 0 ? find_by_sysv_hash(name) : 0;
}

std::uint32_t LoadedLibrary::word(Address table, std::uint64_t index) const {
  return memory_->load<std::uint32_t>(table + (index * sizeof(std::uint32_t))).value_or(0);
}

Address LoadedLibrary::value_if_named(std::uint32_t symbol, std::string_view name) const {
  const auto entry = memory_->load<Elf64_Sym>(symbols_ + (symbol * sizeof(Elf64_Sym)));
  std::string found(name.size() + 1, '?');
  const bool is_it = entry && entry->st_shndx != SHN_UNDEF && memory_->read(names_ + entry->st_name, found) &&
                     found.starts_with(name) && found.back() == '\0';
  return is_it ? bias_ + entry->st_value : 0;
}

// The table is four words, a Bloom filter of double words, the buckets, and each hashed symbol's hash. The lowest bit
// of a hash ends its bucket.
Address LoadedLibrary::find_by_gnu_hash(std::string_view name) const {
  std::uint32_t hash = 5381;
  for (const char c : name) hash = (hash * 33) + static_cast<unsigned char>(c);
  const std::uint32_t buckets = word(gnu_hash_, 0);
  const std::uint32_t first_hashed = word(gnu_hash_, 1);
  const std::uint64_t first_bucket = 4 + (2 * std::uint64_t{word(gnu_hash_, 2)});
  std::uint32_t symbol = buckets != 0 ? word(gnu_hash_, first_bucket + (hash % buckets)) : 0;
  for (std::uint32_t step = 0; symbol != 0 && symbol >= first_hashed && step < kLongestHashChain; ++step, ++symbol) {
    const std::uint32_t its_hash = word(gnu_hash_, first_bucket + buckets + (symbol - first_hashed));
    if (const Address value = (its_hash | 1) == (hash | 1) ? value_if_named(symbol, name) : 0) return value;
    if ((its_hash & 1) != 0) break;
  }
  return 0;
}

// The table is two words, the buckets, and each symbol's successor in its bucket.
Address LoadedLibrary::find_by_sysv_hash(std::string_view name) const {
  std::uint32_t hash = 0;
  for (const char c : name) {
    hash = (hash << 4) + static_cast<unsigned char>(c);
    hash = (hash ^ (hash >> 24 & 0xF0)) & 0x0FFF'FFFF;
  }
  const std::uint64_t buckets = word(sysv_hash_, 0);
  std::uint32_t symbol = buckets != 0 ? word(sysv_hash_, 2 + (hash % buckets)) : 0;
  for (std::uint32_t step = 0; symbol != 0 && step < kLongestHashChain; ++step) {
    if (const Address value = value_if_named(symbol, name)) return value;
    symbol = word(sysv_hash_, 2 + buckets + symbol);
  }
  return 0;
}

}  // namespace laptime::inline collect::inline stacks
