#pragma once

#include <optional>
#include <vector>

#include "format/sample_log.h"

namespace laptime::inline collect::inline stacks {

// Says under which line a process's memory grew between two samples.
//
// Where both show the same line, it is that one. Where they differ, the growth is shared by how fast each of the two
// lines grew in its neighbouring interval, so that decision waits for the next sample. If neither grew, and both ran
// for longer than one sample, a line in between has done it, and the growth is on no line.
class GrowthSplitter {
 public:
  struct Change {
    Nanos time = 0;
    StackId line = 0;
    std::int64_t bytes = 0;

    bool operator==(const Change&) const = default;
  };

  // `line` is that of the busiest thread.
  std::vector<Change> add(Nanos time, StackId line, bool is_running, std::int64_t resident_bytes);
  // The process has ended.
  std::vector<Change> finish(Nanos time);

 private:
  struct Side {
    StackId line = 0;
    std::int64_t claim = 0;
  };
  struct Undecided {
    Nanos time = 0;
    std::int64_t bytes = 0;
    Side before;
  };

  void decide(std::int64_t claim_of_last, std::vector<Change>& changes);

  std::optional<std::int64_t> accounted_bytes_;
  Side last_;
  std::optional<Undecided> undecided_;
};

}  // namespace laptime::inline collect::inline stacks
