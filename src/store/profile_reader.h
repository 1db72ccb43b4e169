// One process's profile with its steps and its attribution, chunk by chunk.
#pragma once

#include <vector>

#include "format/reader.h"
#include "store/sample_attribution.h"
#include "store/steps.h"
#include "store/window.h"

namespace laptime::inline store {

// The streams with a profile or an imported trace in the window. The oldest is first, and is the main process's.
// Imported ones go by rank, and then by time.
std::vector<const Stream*> profiled_streams(const Recording& recording, const Window& window = {});

// When each profile ran, by its number.
std::map<std::int64_t, Window> profile_windows(const Recording& recording);
Interval on_clock_of(const Recording& recording, const Stream& stream, const Window& window);

// It takes what begins in the window. Its times are on the stream's clock.
class ProfileReader {
 public:
  ProfileReader(const Recording& recording, const Stream& stream, const Window& window, LayerTree& layers,
                std::size_t spans_per_chunk = kSpansPerChunk);

  // By their start.
  const std::vector<Step>& steps() const { return steps_.steps; }
  // What is no step's time: the pauses of a framework's profiler, and the waits between cells.
  const Intervals& pauses() const { return pauses_; }
  std::vector<TextId> counter_names() { return chunks_.reader().counter_names(); }
  const FoldedSpans::Estimates& estimates() const { return chunks_.estimates(); }

  // Loads and attributes the next chunk. False after the last.
  bool next();
  // Its spans are the chunk's, and those of earlier chunks that are still open.
  const ProcessTrace& log() const { return chunks_.log(); }
  const Attribution& contexts() const { return contexts_; }
  // After the last chunk: one for each of the log's samples.
  std::vector<SampleContext> sample_contexts() { return samples_.finish(); }

 private:
  SpanChunks chunks_;
  Intervals pauses_;
  FoundSteps steps_;
  std::optional<HostSpan> estimates_mark_;
  LayerTree* layers_;
  Attribution contexts_;
  SampleAttributor samples_;
};

struct WholeProfile {
  ProcessTrace log;
  std::vector<Step> steps;
  Intervals pauses;
};

// In one piece, for an analysis that looks back and forth.
WholeProfile read_whole_profile(const Recording& recording, const Stream& stream, const Window& window = {});

}  // namespace laptime::inline store
