// Memory without a name in any folder. Other processes reach it through /proc.
#pragma once

#include <string>

#include "base/file.h"

namespace laptime {

// Of zeros. On failure the result is false and errno is set.
FileDescriptor create_shared_memory(const char* name, std::size_t bytes);
std::string link_to(int descriptor);
// False unless the link leads to memory of that name: its owner may be gone, and the pid used again.
FileDescriptor open_shared_memory(const std::string& link, std::string_view name);
// Null if it is smaller, or can't be mapped.
void* map_shared_memory(const FileDescriptor& memory, std::size_t bytes);

}  // namespace laptime
