#pragma once

#include <cstdint>

#include "base/clock.h"

namespace laptime {

// The most that the program's unreclaimable memory can lately have been, from its page faults.
//
// A fault brings one anonymous page, but sixteen or more of a cached file. So a high-water mark that the faults can't
// account for was set by mapped files. The faults of one to two seconds count, since they and the mark are not read at
// the same instant.
class AnonymousCeiling {
 public:
  struct Counts {
    std::int64_t faults = 0;
    std::int64_t host_huge_faults = 0;
  };

  bool needs_mark(Nanos now) const { return marked_ == 0 || now - marked_ >= kSecond; }
  void mark(Nanos now, Counts counts, std::int64_t unreclaimable_bytes);
  // INT64_MAX where the faults don't tell.
  std::int64_t bytes(Counts counts) const;

 private:
  struct Mark {
    Counts counts;
    std::int64_t bytes = 0;
  };

  Nanos marked_ = 0;
  Mark older_;
  Mark newer_;
};

}  // namespace laptime
