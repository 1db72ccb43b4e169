// Hands out a process's spans in chunks of time, so that a profile of any length takes the memory of one chunk.
//
// A first pass streams over the spans and keeps an outline: the few facts that need the whole range. A chunk then ends
// in a gap in which no thread is inside an operator or a launch, and which does not part an optimizer's step from the
// gradient clipping before it. So all that concerns one operator lies in one chunk, and only spans that hold operators,
// such as steps and annotations, reach over a cut. Where there is no such gap, the chunk grows until there is.
//
// It is double-buffered: another thread decodes and sorts the next chunk while the caller works on this one.
#pragma once

#include <future>
#include <utility>
#include <vector>

#include "format/process_trace_reader.h"
#include "store/folded_spans.h"
#include "store/intervals.h"

namespace laptime::inline store {

inline constexpr std::size_t kSpansPerChunk = std::size_t{1} << 16;

struct SpanOutline {
  Intervals backward;  // when any thread was in a backward pass
  Intervals optimizer_steps;
  // Around the start of each cell, the time without any span. A notebook waits for its user there.
  Intervals between_cells;
  // In each cell, from the first to the last of its data, layers, backward passes and updates.
  Intervals work_of_cells;
  Intervals training;                                          // those two, and all other work of optimizers
  std::vector<std::pair<std::int64_t, Nanos>> backward_links;  // with each one's start, sorted
  std::vector<HostSpan> steps;                                 // as recorded
  // The start of the first data or layer or, without those, of the first operator that autograd has recorded.
  Nanos first_work = INT64_MAX;
  std::vector<bool> runs_operators;  // by thread; helping with one counts

  bool runs_backward(std::int64_t link, Nanos since = INT64_MIN) const;
};

class SpanChunks {
 public:
  // Of what begins in `range`. That and the cells' starts, which are sorted, are on the stream's clock.
  SpanChunks(const Stream& stream, Interval range, std::span<const Nanos> cell_starts,
             std::size_t spans_per_chunk = kSpansPerChunk);
  SpanChunks(const SpanChunks&) = delete;
  SpanChunks& operator=(const SpanChunks&) = delete;

  const SpanOutline& outline() const { return outline_; }
  ProcessTraceReader& reader() { return reader_; }
  const FoldedSpans::Estimates& estimates() const { return folded_.estimates(); }
  // Streams over the whole range, in no order.
  void for_each_span(const std::function<void(const HostSpan&)>& visit);
  // Its work and its samples are whole. Its spans are the chunk's, without steps, and with the updates marked.
  ProcessTrace& log() { return log_; }
  const ProcessTrace& log() const { return log_; }

  // Loads the next chunk. There is at least one. After the last it returns false, and then starts again.
  bool next();
  // The chunk's spans begin in [from, to). The last chunk's `to` is INT64_MAX.
  Interval time() const { return time_; }

 private:
  void read_outline(std::span<const Nanos> cell_starts);
  Nanos time_after(const ProcessTraceReader& reader, Nanos from, std::size_t spans) const;
  // Into `ahead_`. Returns the chunk's end.
  Nanos load(Nanos from);
  std::optional<Nanos> find_cut(Nanos last) const;

  const Stream* stream_;
  Interval range_;
  std::size_t spans_per_chunk_;
  ProcessTrace log_;
  ProcessTraceReader reader_;
  FoldedSpans folded_;
  SpanOutline outline_;
  Intervals updating_;  // no cut may fall in here
  Interval time_;
  bool is_under_way_ = false;
  // The other thread's, with no more than spans, their counts and the same texts.
  ProcessTrace ahead_;
  ProcessTraceReader ahead_reader_{reader_, ahead_};
  std::future<Nanos> loading_;  // last, so that it is waited for before the rest goes
};

}  // namespace laptime::inline store
