// Which of this process's addresses take memory, from /proc/self/smaps and pagemap. No page is touched.
#pragma once

#include "base/file.h"
#include "format/census.h"

namespace laptime::inline collect::inline python {

class Residency {
 public:
  Residency();
  HeldBytes of(std::uint64_t start, std::uint64_t end) const;

 private:
  struct Area {
    std::uint64_t start = 0;
    std::uint64_t end = 0;
    bool is_file = false;
    bool is_shared_memory = false;
    std::int64_t own_kib = 0;     // anonymous or swapped, or any of shared memory
    std::int64_t shared_kib = 0;  // with another process
  };

  std::uint64_t resident_in(const Area& area, std::uint64_t start, std::uint64_t end) const;

  std::vector<Area> areas_;
  FileDescriptor pagemap_;
};

}  // namespace laptime::inline collect::inline python
