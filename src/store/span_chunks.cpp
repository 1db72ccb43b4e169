#include "store/span_chunks.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "format/name_test.h"
#include "store/updates.h"

namespace laptime::inline store {
namespace {

bool names_loading(std::string_view name) { return name.starts_with("enumerate(DataLoader)"); }

bool is_data_or_layer(const HostSpan& span, NameTest& is_loading) {
  return span.scope != 0 || span.kind == SpanKind::kLayer ||
         (span.kind == SpanKind::kAnnotation && is_loading(span.name));
}

bool is_empty(Interval hull) { return hull.from > hull.to; }

void mark(std::vector<bool>& flags, std::size_t index) {
  if (index >= flags.size()) flags.resize(index + 1);
  flags[index] = true;
}

// Each optimizer's step, from the end of the backward pass before it.
Intervals updating_times(const SpanOutline& outline) {
  const std::vector<Interval>& backward = outline.backward.parts();
  std::vector<Interval> parts;
  for (Interval step : outline.optimizer_steps.parts()) {
    const auto after = std::ranges::upper_bound(backward, step.from, {}, &Interval::to);
    if (after != backward.begin() && (parts.empty() || std::prev(after)->to > parts.back().to))
      step.from = std::prev(after)->to;
    parts.push_back(step);
  }
  return Intervals(std::move(parts));
}

// They come in order, and some are empty.
Intervals gaps_between(std::span<const Interval> parts) {
  std::vector<Interval> gaps;
  Nanos end = INT64_MIN;
  for (const auto& [from, to] : parts) {
    if (end != INT64_MIN && end < from && from <= to) gaps.push_back({end, from});
    end = std::max(end, to);
  }
  return Intervals(std::move(gaps));
}

void adopt_new_texts(const TextPool& from, TextPool& to) {
  for (auto id = static_cast<TextId>(to.size()); id < from.size(); ++id) to.add(from[id]);
}

void prepare_chunk(ProcessTrace& log, const SpanOutline& outline, Nanos cut) {
  std::erase_if(log.spans, [&](const HostSpan& span) { return span.start >= cut || span.kind == SpanKind::kStep; });
  std::erase_if(log.span_counts, [&](const SpanCount& count) { return count.start >= cut; });
  if (!outline.optimizer_steps.parts().empty()) mark_updates(log, outline.backward);
}

}  // namespace

bool SpanOutline::runs_backward(std::int64_t link, Nanos since) const {
  const auto found = std::ranges::lower_bound(backward_links, std::pair(link, since));
  return found != backward_links.end() && found->first == link;
}

SpanChunks::SpanChunks(const Stream& stream, Interval range, std::span<const Nanos> cell_starts,
                       std::size_t spans_per_chunk)
    : stream_(&stream),
      range_(range),
      spans_per_chunk_(spans_per_chunk),
      reader_(stream, range.from, range.to, log_),
      folded_(stream, range, log_) {
  // A few chunks are not worth decoding once for each pass.
  constexpr std::size_t kFewChunks = 4;
  const bool holds_all =
      time_after(reader_, range.from, std::min(spans_per_chunk, SIZE_MAX / kFewChunks) * kFewChunks) == range.to;
  if (holds_all) {
    reader_.load_spans(range.from, range.to);
    folded_.add_to(log_, range);
    time_ = {range.from, INT64_MAX};
  }
  read_outline(cell_starts);
  updating_ = updating_times(outline_);
  if (holds_all) prepare_chunk(log_, outline_, INT64_MAX);
}

void SpanChunks::for_each_span(const std::function<void(const HostSpan&)>& visit) {
  reader_.for_each_span(visit);
  folded_.for_each(visit);
}

Nanos SpanChunks::time_after(const ProcessTraceReader& reader, Nanos from, std::size_t spans) const {
  return std::min(reader.time_after(from, spans), folded_.time_after(from, spans));
}

void SpanChunks::read_outline(std::span<const Nanos> cell_starts) {
  std::vector<Interval> by_cell(cell_starts.size() + 1, {INT64_MAX, INT64_MIN});
  std::vector<Interval> work_by_cell = by_cell;
  std::vector<Interval> backward;
  std::vector<Interval> optimizer_steps;
  std::vector<Interval> optimizing;
  Nanos first_linked = INT64_MAX;
  NameTest is_loading(log_.texts, names_loading);
  const auto add = [&](const HostSpan& span) {
    const Interval time{span.start, span.end()};
    if (span.kind == SpanKind::kStep) outline_.steps.push_back(span);
    const auto cell = static_cast<std::size_t>(std::ranges::upper_bound(cell_starts, span.start) - cell_starts.begin());
    const auto widen = [&](Interval& hull) { hull = {std::min(hull.from, time.from), std::max(hull.to, time.to)}; };
    widen(by_cell[cell]);
    if (span.pass == Pass::kBackward) append_outermost(backward, time);
    if (span.pass == Pass::kBackward && span.link != kNull) outline_.backward_links.emplace_back(span.link, span.start);
    if (span.pass == Pass::kOptimizer) append_outermost(optimizing, time);
    const bool updates = is_optimizer_step(log_, span);
    if (updates) optimizer_steps.push_back(time);
    const bool feeds_model = is_data_or_layer(span, is_loading);
    if (feeds_model) outline_.first_work = std::min(outline_.first_work, span.start);
    if (feeds_model || updates || span.pass == Pass::kBackward) widen(work_by_cell[cell]);
    if (span.kind == SpanKind::kOperator && span.link != kNull) first_linked = std::min(first_linked, span.start);
    if (span.kind == SpanKind::kOperator || span.kind == SpanKind::kHelp) mark(outline_.runs_operators, span.thread);
  };
  time_.to == INT64_MAX ? void(std::ranges::for_each(log_.spans, add)) : for_each_span(add);
  if (outline_.first_work == INT64_MAX) outline_.first_work = first_linked;
  std::ranges::sort(outline_.backward_links);
  outline_.between_cells = gaps_between(by_cell);
  std::erase_if(work_by_cell, is_empty);
  outline_.work_of_cells = Intervals(std::move(work_by_cell));
  outline_.backward = Intervals(std::move(backward));
  outline_.optimizer_steps = Intervals(std::move(optimizer_steps));
  outline_.training = outline_.backward.with(outline_.optimizer_steps).with(Intervals(std::move(optimizing)));
  outline_.runs_operators.resize(log_.threads.size());
}

bool SpanChunks::next() {
  const bool goes_on = std::exchange(is_under_way_, true);
  if (goes_on && time_.to == INT64_MAX) return is_under_way_ = false;
  if (time_.from == range_.from && time_.to == INT64_MAX) return true;
  if (!goes_on) adopt_new_texts(log_.texts, ahead_.texts);
  time_ = goes_on ? Interval{time_.to, loading_.get()} : Interval{range_.from, load(range_.from)};
  std::swap(log_.spans, ahead_.spans);
  std::swap(log_.span_counts, ahead_.span_counts);
  adopt_new_texts(ahead_.texts, log_.texts);
  // Where no thread can be started, it is loaded when it is asked for.
  if (time_.to != INT64_MAX) loading_ = std::async(&SpanChunks::load, this, time_.to);
  return true;
}

Nanos SpanChunks::load(Nanos from) {
  std::optional<Nanos> cut;
  for (std::size_t spans = spans_per_chunk_; !cut; spans *= 2) {
    const Nanos last = time_after(ahead_reader_, from, spans);
    ahead_reader_.load_spans(from, last);
    folded_.add_to(ahead_, {from, last});
    cut = last == range_.to ? INT64_MAX : find_cut(last);
  }
  prepare_chunk(ahead_, outline_, *cut);
  if (*cut != INT64_MAX) stream_->release_pages();
  return *cut;
}

// The end of the widest of the last gaps, since a launch that was timed on another clock may lie beside its operator.
std::optional<Nanos> SpanChunks::find_cut(Nanos last) const {
  constexpr std::size_t kGapsTried = 256;
  std::vector<Interval> parts;
  for (const HostSpan& span : ahead_.spans) {
    if (span.kind == SpanKind::kOperator || span.kind == SpanKind::kHelp || span.kind == SpanKind::kLaunch)
      append_outermost(parts, {span.start, span.end()});
  }
  parts.push_back({last + 1, last + 1});
  const Intervals busy(std::move(parts));
  std::optional<Nanos> cut;
  if (busy.parts().front().from > last && !updating_.contains(last)) cut = last + 1;
  Nanos widest = 0;
  std::size_t tried = 0;
  for (std::size_t part = busy.parts().size() - 1; part > 0 && tried < kGapsTried; --part) {
    const Interval gap{busy.parts()[part - 1].to, busy.parts()[part].from};
    if (updating_.contains(gap.to - 1)) continue;
    ++tried;
    if (gap.to - gap.from > widest) std::tie(widest, cut) = std::pair(gap.to - gap.from, gap.to);
  }
  return cut;
}

}  // namespace laptime::inline store
