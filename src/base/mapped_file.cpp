#include "base/mapped_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>

#include "base/error.h"
#include "base/file.h"

namespace laptime {

void MappedFile::Unmap::operator()(char* start) const { munmap(start, size); }

void MappedFile::release_pages() const {
  if (start_) madvise(start_.get(), start_.get_deleter().size, MADV_DONTNEED);
}

MappedFile::MappedFile(const std::string& path) {
  const auto unreadable = [&](const std::string& cause) {
    return Error(Error::Kind::kSystem, fmt::format("cannot read {} ({})", path, cause));
  };
  const FileDescriptor file = FileDescriptor::open(path, O_RDONLY | O_NONBLOCK);
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) throw unreadable(describe_errno(errno));
  if (!S_ISREG(status.st_mode)) throw unreadable("not a regular file");
  modified_ = status.st_mtim.tv_sec * kSecond + status.st_mtim.tv_nsec;
  if (status.st_size == 0) return;
  const auto size = static_cast<std::size_t>(status.st_size);
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (start == MAP_FAILED) throw unreadable(describe_errno(errno));
  start_ = {static_cast<char*>(start), Unmap{size}};
}

}  // namespace laptime
