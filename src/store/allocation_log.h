// One process's sampled allocations. Times are nanoseconds since the recording's start.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "format/memory_log.h"
#include "format/process_trace_reader.h"
#include "format/reader.h"
#include "store/window.h"

namespace laptime::inline store {

struct MemoryReading {
  Nanos time = 0;
  std::array<std::optional<double>, kMemorySpaces> bytes;
};

struct LiveBlock {
  BlockEvent allocation;
  std::size_t number = 0;  // in the order of allocation, from 0
  double share = 1;        // that is resident

  // The resident bytes that it stands for.
  double held() const { return share * static_cast<double>(allocation.weight); }
  std::size_t space() const { return static_cast<std::size_t>(allocation.space); }
};

class AllocationLog {
 public:
  // An event, its block as it is afterwards, and the share of that which was resident before. A new block had none, and
  // one that is freed has none afterwards.
  using Visit = std::function<void(const BlockEvent& event, const LiveBlock& block, double share_before)>;

  AllocationLog(const Recording& recording, const Stream& stream);
  AllocationLog(const AllocationLog&) = delete;
  AllocationLog& operator=(const AllocationLog&) = delete;

  const Stream& stream() const { return *stream_; }
  std::int64_t profile() const { return profile_; }
  // Never empty for a stream that `has_allocations`.
  const std::vector<MemoryReading>& readings() const { return readings_; }
  // Only its texts and frames.
  const ProcessTrace& code() const { return code_; }
  // The stack's part up to the innermost of the user's lines.
  StackId users_line(StackId stack) const { return users_lines_[stack]; }
  bool has_users_lines() const;

  // From the process's first event, in the order of time. Events of a block whose allocation is lost are left out.
  void replay(Nanos until, const Visit& visit) const;

 private:
  const Stream* stream_;
  Nanos offset_;
  std::int64_t profile_ = 0;
  ProcessTrace code_;
  ProcessTraceReader reader_;
  std::vector<StackId> users_lines_;
  std::vector<MemoryReading> readings_;
};

bool has_allocations(const Stream& stream);
// In the order of time.
std::vector<MemoryReading> read_memory_readings(const Recording& recording, const Stream& stream, const Window& window);

}  // namespace laptime::inline store
