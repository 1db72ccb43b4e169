#include "store/profile_reader.h"

#include <algorithm>
#include <utility>

#include "format/rows.h"
#include "format/tables.h"
#include "store/pauses.h"

namespace laptime::inline store {
namespace {

std::vector<Nanos> cell_starts(const Recording& recording, const Stream& profile) {
  bool is_notebooks = false;
  for_each_row(profile, tables::sources(), [&](const Row& row) { is_notebooks |= row.text("cell").has_value(); });
  std::vector<Nanos> starts;
  if (!is_notebooks || profile.blocks(tables::host_spans().table).empty()) return starts;
  for (const auto& stream : recording.streams()) {
    if (stream->writer().process.host != profile.writer().process.host) continue;
    for_each_row(*stream, tables::lap_begins(), [&](const Row& row) {
      if (row.text("kind") == lap_kind::kCell) starts.push_back(row.time());
    });
  }
  std::ranges::sort(starts);
  return starts;
}

// On a thread of its own, so that every timeline shows it.
std::optional<HostSpan> mark_estimates(SpanChunks& chunks) {
  ProcessTrace& log = chunks.log();
  const std::optional<Interval>& time = chunks.estimates().time;
  if (!time || log.threads.size() >= kMostHostThreads) return std::nullopt;
  log.threads.push_back({log.threads.front().pid, 0, log.texts.add("estimates")});
  return HostSpan{.start = time->from,
                  .length = time->to - time->from,
                  .name = log.texts.add("Operators inside one of under 0.1 ms may have estimated times"),
                  .thread = static_cast<std::uint16_t>(log.threads.size() - 1),
                  .kind = SpanKind::kAnnotation};
}

}  // namespace

Interval on_clock_of(const Recording& recording, const Stream& stream, const Window& window) {
  const Nanos offset = recording.since_start(stream, 0);
  return {window.from > 0 ? window.from - offset : INT64_MIN,
          window.to < INT64_MAX / 2 ? window.to - offset : INT64_MAX};
}

std::map<std::int64_t, Window> profile_windows(const Recording& recording) {
  std::map<std::int64_t, Window> by_number;
  for (const auto& stream : recording.streams()) {
    for_each_row(*stream, tables::profiles(), [&](const Row& row) {
      const Window own{recording.since_start(*stream, row.time()), recording.since_start(*stream, stream->latest())};
      Window& all = by_number.try_emplace(row.integer("profile").value_or(0), own).first->second;
      all = {std::min(all.from, own.from), std::max(all.to, own.to)};
    });
  }
  return by_number;
}

std::vector<const Stream*> profiled_streams(const Recording& recording, const Window& window) {
  const auto began = [&](const Stream* stream) {
    const WriterInfo& writer = stream->writer();
    return writer.role == role::kSampler ? recording.since_start(*stream, writer.monotonic_anchor) : 0;
  };
  std::vector<const Stream*> streams;
  for (const auto& stream : recording.streams()) {
    if (has_process_trace(*stream) && began(stream.get()) <= window.to &&
        stream->latest() >= on_clock_of(recording, *stream, window).from)
      streams.push_back(stream.get());
  }
  std::ranges::stable_sort(streams, {}, [&](const Stream* stream) {
    return std::tuple(began(stream), stream->writer().rank,
                      recording.since_start(*stream, stream->writer().monotonic_anchor));
  });
  return streams;
}

ProfileReader::ProfileReader(const Recording& recording, const Stream& stream, const Window& window, LayerTree& layers,
                             std::size_t spans_per_chunk)
    : chunks_(stream, on_clock_of(recording, stream, window), cell_starts(recording, stream), spans_per_chunk),
      pauses_(paused_times(stream).with(chunks_.outline().between_cells)),
      steps_(find_steps(chunks_, pauses_)),
      estimates_mark_(mark_estimates(chunks_)),
      layers_(&layers),
      samples_(chunks_.log(), chunks_.outline().runs_operators) {}

bool ProfileReader::next() {
  const Nanos cut = contexts_.time.to;
  std::vector<HostSpan> added;
  for (SpanIndex index = 0; index < contexts_.spans.size() && cut != INT64_MAX; ++index) {
    if (contexts_.spans[index].end >= cut) added.push_back(log().spans[index]);
  }
  if (!chunks_.next()) return false;
  std::erase_if(contexts_.forward,
                [&](const LinkedSpan& one) { return !chunks_.outline().runs_backward(one.link, cut); });
  contexts_.time = chunks_.time();
  const auto first_from = [&](Nanos time) {
    return std::ranges::lower_bound(steps_.spans, time, {}, &HostSpan::start);
  };
  added.insert(added.end(), first_from(contexts_.time.from), first_from(contexts_.time.to));
  if (estimates_mark_ && estimates_mark_->start >= contexts_.time.from && estimates_mark_->start < contexts_.time.to)
    added.push_back(*estimates_mark_);
  chunks_.log().add_spans(added);
  attribute_chunk(log(), *layers_, contexts_);
  samples_.add_chunk(contexts_, *layers_);
  return true;
}

WholeProfile read_whole_profile(const Recording& recording, const Stream& stream, const Window& window) {
  SpanChunks chunks(stream, on_clock_of(recording, stream, window), cell_starts(recording, stream), SIZE_MAX);
  Intervals pauses = paused_times(stream).with(chunks.outline().between_cells);
  FoundSteps found = find_steps(chunks, pauses);
  chunks.next();
  chunks.log().add_spans(found.spans);
  return {std::move(chunks.log()), std::move(found.steps), std::move(pauses)};
}

}  // namespace laptime::inline store
