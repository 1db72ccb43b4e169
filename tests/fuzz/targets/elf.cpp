#include "collect/memory/local_slots.h"
#include "collect/sampler/elf_symbols.h"
#include "collect/unwind/call_sites.h"
#include "fuzz.h"

namespace laptime::fuzz {

void try_input(std::string_view bytes) {
  const std::string path = write_scratch({"library.so", std::string(bytes)});
  ElfIndex index(path);
  find_local_slots(index.bytes(), "");
  for (std::uint64_t offset = 0; offset < bytes.size(); offset += 16) {
    index.find(offset);
    x86_call_before(index.bytes(), offset);
  }
}

}  // namespace laptime::fuzz
