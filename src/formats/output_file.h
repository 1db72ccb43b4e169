#pragma once

#include <string>
#include <string_view>

#include "base/file.h"

namespace laptime {

// Replaces the file at its path only once all of it is written. Everything throws if it can't write.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  std::string& buffer() { return buffer_; }
  void write_if_full() {
    if (buffer_.size() > kBufferBytes) write();
  }
  void finish();

 private:
  static constexpr std::size_t kBufferBytes = 1 << 20;

  void write();
  void check(int error) const;

  std::string path_;
  std::string draft_;
  FileDescriptor file_;
  std::string buffer_;
};

void write_file(const std::string& path, std::string_view content);

}  // namespace laptime
