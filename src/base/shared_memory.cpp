#include "base/shared_memory.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

namespace laptime {

FileDescriptor create_shared_memory(const char* name, std::size_t bytes) {
  FileDescriptor memory(memfd_create(name, MFD_CLOEXEC));
  return memory && ftruncate(memory.get(), static_cast<off_t>(bytes)) == 0 ? std::move(memory) : FileDescriptor();
}

std::string link_to(int descriptor) { return fmt::format("/proc/{}/fd/{}", getpid(), descriptor); }

FileDescriptor open_shared_memory(const std::string& link, std::string_view name) {
  std::array<char, 64> target{};
  const bool fits = readlink(link.c_str(), target.data(), target.size() - 1) > 0 &&
                    std::string_view(target.data()).starts_with(fmt::format("/memfd:{} ", name));
  return fits ? FileDescriptor::open(link, O_RDWR) : FileDescriptor();
}

void* map_shared_memory(const FileDescriptor& memory, std::size_t bytes) {
  struct stat status{};
  if (!memory || fstat(memory.get(), &status) != 0 || std::cmp_less(status.st_size, bytes)) return nullptr;
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0);
  return start != MAP_FAILED ? start : nullptr;
}

}  // namespace laptime
