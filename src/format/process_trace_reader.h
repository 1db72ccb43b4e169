// Reads a process's trace without holding all of its spans, which are by far its longest table.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <unordered_map>
#include <vector>

#include "format/process_trace.h"

namespace laptime::inline format {

// It takes what begins from `from` to `to`, both included. All times are on the stream's clock.
class ProcessTraceReader {
 public:
  // Fills `log` with all but the spans and their counts.
  ProcessTraceReader(const Stream& stream, Nanos from, Nanos to, ProcessTrace& log);

  // Reads the same spans into another log, so that another thread can.
  ProcessTraceReader(ProcessTraceReader other, ProcessTrace& log) : ProcessTraceReader(std::move(other)) {
    log_ = &log;
  }

  // In the order written. It keeps none of them.
  void for_each_span(const std::function<void(const HostSpan&)>& visit);
  // The names of the spans' counters, in the order of their first use.
  std::vector<TextId> counter_names() const;
  // Replaces the log's spans and their counts by those of a part of the range, sorted.
  void load_spans(Nanos from, Nanos to);
  // A time by which about so many spans have begun since `from`, by the blocks' index. At most the range's end.
  Nanos time_after(Nanos from, std::size_t spans) const;

  // The log's number for a stored one.
  StackId stack(std::int64_t stored) const;
  TextId text(std::int64_t stored) const;

 private:
  std::uint16_t thread_at(std::int64_t stored);
  void read_definitions();
  void read_work();
  void read_samples();
  void read_spans(Nanos from, Nanos to, const auto& visit);

  const Stream* stream_;
  Nanos from_;
  Nanos to_;
  ProcessTrace* log_;
  // The log's ids by the stored ones. A process counts up from 1, so the map is for the monitor's, which are
  // negative, and for damaged files.
  std::vector<TextId> ids_{0};
  std::map<std::int64_t, TextId> sparse_ids_;
  std::unordered_map<std::int64_t, StackId> stacks_;
};

}  // namespace laptime::inline format
