#include "collect/memory/local_slots.h"
#include "collect/sampler/elf_symbols.h"
#include "collect/unwind/call_sites.h"
#include "fuzz.h"

namespace laptime::fuzz {

void try_input(std::string_view bytes) {
  std::vector<std::uint64_t> offsets;
  for (std::uint64_t offset = 0; offset < bytes.size(); offset += 16) offsets.push_back(offset);
  const std::string path = write_scratch({"library.so", std::string(bytes)});
  find_elf_symbols(path, offsets);
  ElfIndex index(path);
  find_local_slots(index.bytes(), "");
  for (const std::uint64_t offset : offsets) {
    index.find(offset);
    x86_call_before(index.bytes(), offset);
  }
}

}  // namespace laptime::fuzz
