#include "collect/memory/local_slots.h"
#include "collect/sampler/elf_symbols.h"
#include "collect/unwind/call_sites.h"
#include "fuzz.h"
#include "store/symbol_names.h"

namespace laptime::fuzz {

void try_input(std::string_view bytes) {
  short_symbol("_R" + std::string(bytes));
  const std::string path = write_scratch({"library.so", std::string(bytes)});
  ElfIndex index(path);
  find_local_slots(index.bytes(), "");
  for (std::uint64_t offset = 0; offset < bytes.size(); offset += 16) {
    if (const Symbol* symbol = index.find(offset)) short_symbol(symbol->name);
    x86_call_before(index.bytes(), offset);
  }
}

}  // namespace laptime::fuzz
