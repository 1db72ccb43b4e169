#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace laptime::inline collect::inline memory {

// An entry of a library's global offset table that leads to a function of its own. Both are relative to its base.
struct LocalSlot {
  std::string function;
  std::uint64_t slot = 0;
  std::uint64_t target = 0;
};

// For the functions whose names begin so, by the relocations and the full symbol table of an ELF file.
std::vector<LocalSlot> find_local_slots(std::string_view bytes, std::string_view prefix);

}  // namespace laptime::inline collect::inline memory
