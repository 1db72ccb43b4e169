#pragma once

#include <string_view>

#include "collect/stacks/remote_memory.h"

namespace laptime::inline collect::inline stacks {

// A program or library in another process. Its symbols are looked up as the dynamic linker does, through the hash table
// in memory. So it needs no file, which may lie in a container or have been replaced by an update.
class LoadedLibrary {
 public:
  // `start` is where its first page is mapped. If that holds no 64-bit ELF header, it has no symbols.
  LoadedLibrary(RemoteMemory& memory, Address start);

  // 0 unless it defines and exports the symbol.
  Address find(std::string_view name) const;

 private:
  Address find_by_gnu_hash(std::string_view name) const;
  Address find_by_sysv_hash(std::string_view name) const;
  Address value_if_named(std::uint32_t symbol, std::string_view name) const;
  std::uint32_t word(Address table, std::uint64_t index) const;

  RemoteMemory* memory_;
  Address bias_ = 0;
  Address symbols_ = 0;
  Address names_ = 0;
  Address gnu_hash_ = 0;
  Address sysv_hash_ = 0;
};

}  // namespace laptime::inline collect::inline stacks
