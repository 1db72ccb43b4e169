// Which slots of a loaded library lead to an allocator, and the hooks that go there. Each hook calls the function that
// it replaces, and stays callable for good, since a library may have kept its address.
#pragma once

#include <link.h>

#include <vector>

#include "collect/sampler/own_memory.h"

namespace laptime::inline collect::inline memory {

struct Redirection {
  Address slot = 0;
  Address hook = 0;
};
using Redirections = std::vector<Redirection>;

struct LibraryRole {
  bool is_interpreter = false;
  bool counts_arenas = false;  // of the interpreter, where its small objects are not sampled one by one
};

// The functions of the C library, for all libraries but the one that defines them. `after_load` is called when the
// interpreter or ctypes may have loaded a library. False if they can't be found.
bool find_c_allocator(void (*after_load)(const void* handle));
// Empty also if the library's calls lead elsewhere, as under memray or RTLD_DEEPBIND.
Redirections c_allocator_hooks(const dl_phdr_info& library, const dl_phdr_info& program, LibraryRole role);

// These libraries have allocators of their own. Each gives nothing for any other library.
Redirections torch_hooks(const dl_phdr_info& library);
Redirections polars_hooks(const dl_phdr_info& library);
// Unlike the others, it takes the loader's lock.
Redirections arrow_hooks(const char* library);

}  // namespace laptime::inline collect::inline memory
