#include "collect/memory/local_slots.h"
#include "collect/sampler/elf_symbols.h"
#include "fuzz.h"

namespace laptime::fuzz {

void try_input(std::string_view bytes) {
  std::vector<std::uint64_t> offsets;
  for (std::uint64_t offset = 0; offset < bytes.size(); offset += 16) offsets.push_back(offset);
  find_elf_symbols(write_scratch({"library.so", std::string(bytes)}), offsets);
  find_local_slots(std::string(bytes), "");
}

}  // namespace laptime::fuzz
