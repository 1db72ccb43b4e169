#include "formats/output_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "base/error.h"

namespace laptime {

OutputFile::OutputFile(std::string path)
    : path_(std::move(path)),
      draft_(fmt::format("{}.{}.part", path_, getpid())),
      file_(FileDescriptor::open(draft_, O_WRONLY | O_CREAT | O_TRUNC, 0666)) {
  check(file_ ? 0 : errno);
}

OutputFile::~OutputFile() { unlink(draft_.c_str()); }

void OutputFile::write() {
  check(write_all(file_.get(), buffer_));
  buffer_.clear();
}

void OutputFile::finish() {
  write();
  check(std::rename(draft_.c_str(), path_.c_str()) == 0 ? 0 : errno);
}

void OutputFile::check(int error) const {
  if (error == 0) return;
  throw Error(Error::Kind::kSystem,
              fmt::format("cannot write {} ({}); choose another path", path_, describe_errno(error)));
}

void write_file(const std::string& path, std::string_view content) {
  OutputFile file(path);
  file.buffer() = content;
  file.finish();
}

}  // namespace laptime
