#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/clock.h"

namespace laptime {

// A regular file, to be read where it lies.
class MappedFile {
 public:
  // Throws if it can't be read.
  explicit MappedFile(const std::string& path);

  std::string_view bytes() const { return {start_.get(), start_.get_deleter().size}; }
  Nanos modified() const { return modified_; }
  // Its pages stop counting as this process's memory, until they are read again.
  void release_pages() const;

 private:
  struct Unmap {
    std::size_t size;
    void operator()(char* start) const;
  };

  std::unique_ptr<char, Unmap> start_{nullptr, Unmap{0}};
  Nanos modified_ = 0;
};

}  // namespace laptime
