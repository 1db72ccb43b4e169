#pragma once

#include <string>
#include <vector>

#include "base/clock.h"

namespace laptime::inline collect::inline session {

// The values of the user's own metrics, on their way to this process's files. Up to a thousand a second are written at
// once, since a pool kills its workers. More wait, so that a tight loop makes no system call for each. Not thread-safe.
class MetricLog {
 public:
  static MetricLog& instance();

  void add(std::string name, double value);
  void flush();
  // In a forked child.
  void forget() { *this = {}; }

 private:
  struct Entry {
    Nanos time = 0;
    std::string name;
    double value = 0;
  };

  std::vector<Entry> waiting_;
  Nanos period_start_ = 0;
  int added_in_period_ = 0;
};

}  // namespace laptime::inline collect::inline session
