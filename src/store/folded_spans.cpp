#include "store/folded_spans.h"

#include <algorithm>
#include <unordered_set>

#include "format/folded_operators.h"
#include "format/rows.h"
#include "format/tables.h"

namespace laptime::inline store {

FoldedSpans::FoldedSpans(const Stream& stream, Interval range, const ProcessTrace& log)
    : stream_(&stream), range_(range), threads_(log.threads.size()) {
  if (stream.blocks(tables::folded_operators().table).empty()) return;
  for_each_row(stream, tables::texts(), [&](const Row& row) {
    texts_[row.integer("id").value_or(0)] = log.texts.find(row.text("text").value_or("")).value_or(0);
  });
  read_patterns();
  find_estimates();
}

TextId FoldedSpans::text(std::int64_t stored) const {
  const auto found = texts_.find(stored);
  return found != texts_.end() ? found->second : 0;
}

// A pattern that lacks some of its rows, as it may while the file grows, is left out.
void FoldedSpans::read_patterns() {
  std::unordered_map<std::int64_t, Pattern> unfinished;
  for_each_long_row<8>(*stream_, tables::operator_patterns(), INT64_MIN, INT64_MAX, [&](Nanos, const auto& values) {
    const auto [id, start, end, name, inputs, link, pass, operators] = values;
    if (operators < 1 || std::cmp_greater(operators, kLargestPattern)) return;
    Pattern& pattern = unfinished[id];
    const Nanos from = std::clamp<Nanos>(start, 0, kPatternParts);
    pattern.push_back({.start = from,
                       .length = std::clamp<Nanos>(end, from, kPatternParts) - from,
                       .link = link,
                       .name = text(name),
                       .inputs = text(inputs),
                       .pass = pass == static_cast<int>(Pass::kBackward) ? Pass::kBackward : Pass::kUnsaid});
    if (std::ssize(pattern) >= operators) patterns_.insert(unfinished.extract(id));
  });
}

// A fold that began just before the part may reach into it.
void FoldedSpans::read_folds(Interval part, const auto& visit) const {
  const Nanos from = std::max(part.from, INT64_MIN + kLongestFold) - kLongestFold;
  for_each_long_row<5>(*stream_, tables::folded_operators(), from, part.to, [&](Nanos start, const auto& values) {
    const auto [length, thread, id, scope, link] = values;
    const auto pattern = patterns_.find(id);
    if (pattern == patterns_.end() || thread < 0 || std::cmp_greater_equal(thread, threads_)) return;
    visit(pattern->second, HostSpan{.start = start,
                                    .length = std::clamp<Nanos>(length, 0, kLongestFold),
                                    .link = link,
                                    .scope = text(scope),
                                    .thread = static_cast<std::uint16_t>(thread)});
  });
}

void FoldedSpans::unfold(Interval part, const auto& visit) const {
  read_folds(part, [&](const Pattern& pattern, const HostSpan& fold) {
    const auto time_at = [&](Nanos parts) { return fold.start + fold.length * parts / kPatternParts; };
    for (HostSpan span : pattern) {
      const Nanos end = time_at(span.end());
      span.start = time_at(span.start);
      span.length = end - span.start;
      span.scope = fold.scope;
      span.thread = fold.thread;
      if (span.link != kNull && __builtin_add_overflow(span.link, fold.link, &span.link)) span.link = kNull;
      if (span.start >= part.from && span.start <= part.to) visit(span);
    }
  });
}

void FoldedSpans::find_estimates() {
  std::unordered_set<const Pattern*> used;
  std::int64_t folds = 0;
  read_folds(range_, [&](const Pattern& pattern, const HostSpan& fold) {
    if (fold.end() < range_.from) return;
    used.insert(&pattern);
    ++folds;
    estimates_.calls += std::ssize(pattern) - 1;
    const Interval known = estimates_.time.value_or(Interval{INT64_MAX, INT64_MIN});
    estimates_.time = {std::min(known.from, std::max(fold.start, range_.from)), std::max(known.to, fold.end())};
  });
  for (const auto& [id, pattern] : patterns_) {
    if (!used.contains(&pattern)) continue;
    for (const HostSpan& span : pattern) {
      estimates_.self.emplace(span.name, span.inputs);
      if (&span != pattern.data()) estimates_.total.emplace(span.name, span.inputs);
    }
  }
  if (folds > 0) spans_per_fold_ += static_cast<std::size_t>(estimates_.calls / folds);
}

void FoldedSpans::for_each(const std::function<void(const HostSpan&)>& visit) const { unfold(range_, visit); }

void FoldedSpans::add_to(ProcessTrace& log, Interval part) const {
  if (!estimates_.time) return;
  // Each thread's are in order already.
  std::vector<std::vector<HostSpan>> by_thread(threads_);
  unfold(part, [&](const HostSpan& span) { by_thread[span.thread].push_back(span); });
  for (std::vector<HostSpan>& spans : by_thread) log.add_spans(std::move(spans));
}

Nanos FoldedSpans::time_after(Nanos from, std::size_t spans) const {
  std::vector<std::pair<Nanos, std::size_t>> ends;
  for (const Block& block : stream_->blocks(tables::folded_operators().table)) {
    if (block.latest >= from && block.earliest <= range_.to) ends.emplace_back(block.latest, block.rows);
  }
  std::ranges::sort(ends);
  for (std::size_t begun = 0; const auto& [latest, rows] : ends) {
    begun += rows * spans_per_fold_;
    if (begun >= spans && latest < ends.back().first) return std::min(latest, range_.to);
  }
  return range_.to;
}

}  // namespace laptime::inline store
