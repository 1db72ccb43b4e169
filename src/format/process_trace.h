// What a profiler saw in one process: spans on the host, work on devices, and samples.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <span>
#include <vector>

#include "format/sample_log.h"
#include "format/stream.h"
#include "format/writer.h"

namespace laptime::inline format {

// These numbers are stored. Help is a pool's work for another thread's operator, whose name it has.
enum class SpanKind : std::uint8_t { kOperator = 0, kAnnotation = 1, kLayer = 2, kLaunch = 3, kStep = 4, kHelp = 5 };
enum class WorkKind : std::uint8_t { kKernel = 0, kCopy = 1, kMemset = 2, kCountedKernel = 3 };
// What the framework says an operator is part of. Without a word, it is its surroundings' or else forward.
enum class Pass : std::uint8_t { kUnsaid = 0, kBackward = 1, kOptimizer = 2, kUnknown = 3 };

// Autograd numbers each thread's operators apart, so an operator's link also holds PyTorch's own number of the thread
// that ran the forward one. 0 stands for any thread.
inline constexpr int kSequenceBits = 40;
constexpr std::int64_t operator_link(std::int64_t sequence, std::uint64_t thread) {
  return (sequence & ((std::int64_t{1} << kSequenceBits) - 1)) |
         static_cast<std::int64_t>((thread & 0x3F'FFFF) << kSequenceBits);
}

struct HostSpan {
  Nanos start = 0;
  Nanos length = 0;
  // Ties a launch to its work, and a backward operator to its forward one.
  std::int64_t link = kNull;
  TextId name = 0;
  TextId inputs = 0;  // such as "float[8,64];float[64];1"; a launch may name its operator here
  // The layer, where it is known for each operator: names with slashes, or "/:Net.head:Linear" for PyTorch's modules.
  TextId scope = 0;
  std::uint16_t thread = 0;
  SpanKind kind = SpanKind::kOperator;
  Pass pass = Pass::kUnsaid;

  Nanos end() const { return start + length; }
};

// What a counter grew by in the operator that began on that thread at that time.
struct SpanCount {
  Nanos start = 0;
  std::int64_t count = kNull;
  std::int64_t per = kNull;  // of a ratio
  TextId name = 0;
  std::uint16_t thread = 0;
  bool is_estimate = false;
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

struct ProcessTrace {
  TextPool texts;
  std::vector<HostThread> threads;
  std::map<std::int64_t, TextId> device_names;
  std::vector<HostSpan> spans;  // contiguous, since each is swept several times
  // Deques, since a vector holds its contents twice as it grows.
  std::deque<DeviceWork> work;
  std::deque<SpanCount> span_counts;
  std::vector<WorkCounter> counters;
  std::vector<StackFrame> frames{{}};
  std::vector<NativeFrame> native_frames{{}};
  std::vector<StackSample> samples;

  // Spans by thread with the outer ones first, work by device and start, and samples by time. Analyses rely on it.
  void sort();
  // To sorted spans, which stay so.
  void add_spans(std::vector<HostSpan> more);
};

inline constexpr std::size_t kMostHostThreads = 65'536;
inline constexpr double kWorkCounterScale = 1000;  // they are stored in thousandths

bool has_process_trace(const Stream& stream);
// Whole and sorted, with its times on the stream's clock.
ProcessTrace read_process_trace(const Stream& stream);
void write_process_trace(const ProcessTrace& log, Writer& writer, Nanos now);

// In bulk. format/event_rows.h has the way for single rows.
void add_host_span(BlockBuilder& table, const HostSpan& span);

}  // namespace laptime::inline format
