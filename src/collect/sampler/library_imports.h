// Redirects a loaded library's calls of a C function, by patching its global offset table. Other libraries, and
// programs that this process starts, are not affected.
//
// Call these from a callback of dl_iterate_phdr. Its lock keeps the library loaded, and two writers off one page.
#pragma once

#include <link.h>

#include <functional>
#include <string_view>

#include "collect/sampler/own_memory.h"

namespace laptime::inline collect::inline sampler {

struct ImportSlot {
  const char* function = nullptr;
  Address slot = 0;
  Address definition = 0;  // the library's own, if it has one
};

void for_each_import(const dl_phdr_info& library, const std::function<void(const ImportSlot&)>& visit);
// Also where the loader has made it read-only. False if it can't be written.
bool write_slot(const dl_phdr_info& library, Address slot, Address value);
bool library_holds(const dl_phdr_info& library, Address address);

// False if the library does not import the function, or its table can't be written.
bool redirect_import(const dl_phdr_info& library, std::string_view function, void* replacement);

}  // namespace laptime::inline collect::inline sampler
