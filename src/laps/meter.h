#pragma once

#include <sys/resource.h>

#include <memory>

#include "laps/descendants.h"
#include "sensors/sensor.h"

namespace laptime {

// What the monitor and the descendants have told this process since the last edge.
struct TreeNews {
  std::int64_t peak_bytes = 0;
  bool had_children = false;
  std::int64_t descendants_bytes = 0;
  std::int64_t descendants_spike = 0;
  Usage descendants_traffic;
};

struct Peak {
  std::optional<std::int64_t> bytes;
  bool is_estimate = false;

  void include(const Peak& other) {
    bytes = std::max(bytes, other.bytes);
    is_estimate |= other.is_estimate;
  }
};

// The state of this process and its descendants where a lap begins or ends.
struct Edge {
  Nanos time = 0;
  Usage usage;  // a running total, without laptime's own reads and writes
  bool io_known = false;
  Peak peak;  // since the edge before
  std::int64_t reset_high_water = 0;
  std::int64_t own_spike = 0;  // above what the process held at both edges
};

// Reads the kernel's counters at the edges of laps. There is one for each process, because it resets the process's
// high-water mark. Not thread-safe.
class Meter {
 public:
  // `count_self` is false for a process that only starts and reaps the program.
  // `has_own_laps` tells the descendants whose high-water marks must be left to them.
  Meter(bool count_self, std::function<bool(pid_t)> has_own_laps);

  enum class Side : std::uint8_t { kBegin, kEnd };
  // The clocks are read on the lap's side of the work that this takes.
  Edge read(Side side, const TreeNews& news);

  // Call after laptime has read or written anything, on the thread that did.
  void note_own_traffic();
  Usage take_unshared_traffic() { return std::exchange(unshared_traffic_, {}); }

 private:
  void read_usage(Edge& edge);
  std::int64_t read_high_water(std::int64_t resident_before);
  Peak own_peak(const TreeNews& news, Edge& edge);
  void read_peak(const TreeNews& news, const rusage& reaped_before, Edge& edge);

  bool count_self_;
  bool may_reset_;
  std::function<bool(pid_t)> has_own_laps_;
  GuardedDescriptor io_;
  GuardedDescriptor statm_;
  GuardedDescriptor status_;
  GuardedDescriptor clear_refs_;
  Usage own_traffic_;
  Usage unshared_traffic_;
  rusage reaped_{};
  Descendants descendants_;
  std::int64_t high_water_ = 0;
  std::int64_t resident_ = 0;
  std::int64_t faults_ = 0;
  // getrusage never reports less than the peak that this process took over from its parent, which is at most this.
  std::optional<std::int64_t> rusage_floor_;
  bool was_reset_ = false;
};

}  // namespace laptime
