// The monitor's thread that samples the Python stacks of all its processes. It is a thread of its own, since a read of
// memory or of a source file can hang on a file system.
#pragma once

#include <memory>
#include <thread>

#include "collect/ipc/shared_segment.h"
#include "collect/stacks/watched_process.h"

namespace laptime::inline collect::inline stacks {

class StackWatch {
 public:
  // It does nothing if LAPTIME_STACKS is 0.
  explicit StackWatch(std::shared_ptr<SharedSegment> segment);
  StackWatch(const StackWatch&) = delete;
  StackWatch& operator=(const StackWatch&) = delete;
  ~StackWatch();

  // While the monitor is idle, nothing is sampled.
  void follow(std::vector<StackTarget> targets, bool is_idle);
  // As StackLog::write.
  void write(RowSink& file, bool whole);

 private:
  struct Shared;
  class Loop;

  std::shared_ptr<Shared> shared_;
};

}  // namespace laptime::inline collect::inline stacks
