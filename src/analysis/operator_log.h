// What a framework's profiler saw in one process: spans on the host, and work on devices.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "recording/stream.h"
#include "recording/writer.h"

namespace laptime {

using TextId = std::uint32_t;  // 0 is no text

// Keeps each text once.
class TextPool {
 public:
  TextPool() { add(""); }
  // A copy would point into the original.
  TextPool(TextPool&&) = default;  // NOLINT(performance-noexcept-move-constructor): that of std::deque allocates
  TextPool& operator=(TextPool&&) = default;

  TextId add(std::string_view text);
  std::string_view operator[](TextId id) const { return id < texts_.size() ? texts_[id] : std::string_view(); }
  std::size_t size() const { return texts_.size(); }

 private:
  std::deque<std::string> texts_;
  std::unordered_map<std::string_view, TextId> ids_;
};

// These numbers are stored.
enum class SpanKind : std::uint8_t { kOperator = 0, kAnnotation = 1, kLayer = 2, kLaunch = 3, kStep = 4 };
enum class WorkKind : std::uint8_t { kKernel = 0, kCopy = 1, kMemset = 2, kCountedKernel = 3 };
// What the framework says an operator is part of. Without a word, it is its surroundings' or else forward.
enum class Pass : std::uint8_t { kUnsaid = 0, kBackward = 1, kOptimizer = 2, kUnknown = 3 };

struct HostSpan {
  Nanos start = 0;
  Nanos length = 0;
  // Ties a launch to its work, and a backward operator to its forward one.
  std::int64_t link = kNull;
  TextId name = 0;
  TextId inputs = 0;  // such as "float[8,64];float[64];1"
  TextId scope = 0;   // the layers' names with slashes, where the framework gives them with each operator
  std::uint16_t thread = 0;
  SpanKind kind = SpanKind::kOperator;
  Pass pass = Pass::kUnsaid;

  Nanos end() const { return start + length; }
};

// A counted kernel was run again and again to read its counters, so its time says nothing.
struct DeviceWork {
  Nanos start = 0;
  Nanos length = 0;
  std::int64_t link = kNull;
  std::int64_t bytes = kNull;
  TextId name = 0;
  TextId operator_name = 0;  // these two where the framework gives them; else the launch tells
  TextId scope = 0;
  TextId collective = 0;
  std::int32_t stream = 0;
  std::int16_t device = 0;
  WorkKind kind = WorkKind::kKernel;
  Pass pass = Pass::kUnsaid;

  Nanos end() const { return start + length; }
};

struct WorkCounter {
  std::int64_t link = kNull;  // of its work
  TextId name = 0;
  double value = 0;
};

struct HostThread {
  std::int64_t pid = 0;
  std::int64_t id = 0;
  TextId name = 0;
};

struct OperatorLog {
  TextPool texts;
  std::vector<HostThread> threads;
  std::map<std::int64_t, TextId> device_names;
  // Deques, since a vector takes thrice its size as it grows.
  std::deque<HostSpan> spans;
  std::deque<DeviceWork> work;
  std::vector<WorkCounter> counters;

  // Spans by thread with the outer ones first, and work by device and start. Analyses rely on it.
  void sort();
};

inline constexpr std::size_t kMostHostThreads = 65'536;

bool has_operator_log(const Stream& stream);
// Sorted, with times on the stream's clock.
OperatorLog read_operator_log(const Stream& stream);
void write_operator_log(const OperatorLog& log, Writer& writer, Nanos now);

}  // namespace laptime
