#include "format/process_trace_reader.h"

#include <algorithm>

#include <utility>

#include "format/native_tables.h"
#include "format/rows.h"
#include "format/tables.h"

namespace laptime::inline format {
namespace {

constexpr Nanos kLongestSpan = Nanos{1} << 56;
constexpr Nanos kHeaviestSample = Nanos{1} << 46;

template <typename Kind>
bool is_known(std::int64_t kind, Kind last) {
  return kind >= 0 && kind <= static_cast<std::int64_t>(last);
}

Pass pass_of(std::int64_t stored) {
  return is_known(stored, Pass::kUnknown) ? static_cast<Pass>(stored) : Pass::kUnknown;
}

Nanos length_of(std::int64_t stored) { return std::clamp<Nanos>(stored, 0, kLongestSpan); }

}  // namespace

ProcessTraceReader::ProcessTraceReader(const Stream& stream, Nanos from, Nanos to, ProcessTrace& log)
    : stream_(&stream), from_(from), to_(to), log_(&log) {
  read_definitions();
  read_work();
  read_samples();
  log.sort();
}

TextId ProcessTraceReader::text(std::int64_t stored) const {
  if (stored >= 0 && stored < std::ssize(ids_)) return ids_[static_cast<std::size_t>(stored)];
  const auto found = sparse_ids_.find(stored);
  return found != sparse_ids_.end() ? found->second : 0;
}

StackId ProcessTraceReader::stack(std::int64_t stored) const {
  const auto found = stacks_.find(stored);
  return found != stacks_.end() ? found->second : 0;
}

std::uint16_t ProcessTraceReader::thread_at(std::int64_t stored) {
  const auto index = static_cast<std::uint16_t>(stored);
  if (index >= log_->threads.size()) log_->threads.resize(index + 1);
  return index;
}

void ProcessTraceReader::read_definitions() {
  for_each_row(*stream_, tables::texts(), [&](const Row& row) {
    constexpr std::int64_t kLargestSkip = 1024;
    const std::int64_t stored = row.integer("id").value_or(0);
    const TextId id = log_->texts.add(row.text("text").value_or(""));
    const bool is_dense = sparse_ids_.empty() || sparse_ids_.rbegin()->first < 0;
    if (is_dense && stored >= std::ssize(ids_) && stored < std::ssize(ids_) + kLargestSkip)
      ids_.resize(static_cast<std::size_t>(stored) + 1);
    (stored >= 0 && stored < std::ssize(ids_) ? ids_[static_cast<std::size_t>(stored)] : sparse_ids_[stored]) = id;
  });
  for_each_row(*stream_, tables::host_threads(), [&](const Row& row) {
    const std::uint16_t index = thread_at(row.integer("thread").value_or(0));
    log_->threads[index] = {row.integer("pid").value_or(0), row.integer("id").value_or(0),
                            log_->texts.add(row.string("name"))};
  });
  for_each_row(*stream_, tables::devices(), [&](const Row& row) {
    log_->device_names[row.integer("device").value_or(0)] = log_->texts.add(row.string("name"));
  });
}

void ProcessTraceReader::read_work() {
  for_each_long_row<11>(*stream_, tables::device_work(), from_, to_, [&](Nanos start, const auto& values) {
    const auto [length, device, queue, kind, name, op, scope, collective, link, bytes, pass] = values;
    if (!is_known(kind, WorkKind::kCountedKernel)) return;
    log_->work.push_back({start, length_of(length), link, bytes, text(name), text(op), text(scope), text(collective),
                          static_cast<std::int32_t>(queue), static_cast<std::int16_t>(device),
                          static_cast<WorkKind>(kind), pass_of(pass)});
  });
  for_each_long_row<3>(*stream_, tables::work_counters(), INT64_MIN, INT64_MAX, [&](Nanos, const auto& values) {
    const auto [link, name, value] = values;
    if (value != kNull) log_->counters.push_back({link, text(name), static_cast<double>(value) / kWorkCounterScale});
  });
}

// A frame whose parent is lost becomes a root.
void ProcessTraceReader::read_samples() {
  for_each_long_row<6>(*stream_, tables::stack_frames(), INT64_MIN, INT64_MAX, [&](Nanos, const auto& values) {
    const auto [id, parent, function, file, line, is_users] = values;
    log_->frames.push_back({stack(parent), text(function), text(file), std::max<std::int64_t>(line, 0), is_users == 1});
    if (id != 0) stacks_[id] = static_cast<StackId>(log_->frames.size() - 1);
  });
  std::unordered_map<std::int64_t, NativeId> natives;
  const auto native = [&](std::int64_t stored) {
    const auto found = natives.find(stored);
    return found != natives.end() ? found->second : 0;
  };
  for_each_long_row<5>(*stream_, tables::native_frames(), INT64_MIN, INT64_MAX, [&](Nanos, const auto& values) {
    const auto [id, parent, python_frames, symbol, library] = values;
    log_->native_frames.push_back({native(parent), text(symbol), text(library), python_frames});
    if (id > 0) natives[id] = static_cast<NativeId>(log_->native_frames.size() - 1);
  });
  for_each_long_row<8>(*stream_, tables::stack_samples(), from_, to_, [&](Nanos time, const auto& values) {
    const auto [weight, thread, state, stack, symbol, library, scope, callers] = values;
    if (!is_known(state, SampleState::kWaiting)) return;
    log_->samples.push_back({time, std::clamp<Nanos>(weight, 0, kHeaviestSample), this->stack(stack), text(symbol),
                             text(library), text(scope), thread_at(thread), static_cast<SampleState>(state),
                             native(callers)});
  });
}

void ProcessTraceReader::read_spans(Nanos from, Nanos to, const auto& visit) {
  for_each_long_row<8>(*stream_, tables::host_spans(), from, to, [&](Nanos start, const auto& values) {
    const auto [length, thread, kind, name, inputs, scope, link, pass] = values;
    if (!is_known(kind, SpanKind::kHelp)) return;
    visit(HostSpan{start, length_of(length), link, text(name), text(inputs), text(scope), thread_at(thread),
                   static_cast<SpanKind>(kind), pass_of(pass)});
  });
}

void ProcessTraceReader::for_each_span(const std::function<void(const HostSpan&)>& visit) {
  read_spans(from_, to_, visit);
}

std::vector<TextId> ProcessTraceReader::counter_names() const {
  constexpr std::size_t kMostNames = 64;
  std::vector<TextId> names;
  for_each_long_row<2>(*stream_, tables::span_counters(), from_, to_, [&](Nanos, const auto& values) {
    const TextId name = text(values[1]);
    if (names.size() < kMostNames && std::ranges::count(names, name) == 0) names.push_back(name);
  });
  return names;
}

void ProcessTraceReader::load_spans(Nanos from, Nanos to) {
  log_->spans.clear();
  log_->span_counts.clear();
  // A live profile writes a span when it ends, just after those inside it. So an insertion sort has little to move.
  // Where it would have much, it gives up, and leaves the rest to the log's own sort.
  constexpr std::size_t kMovesPerSpan = 8;
  std::size_t moves = 0;
  std::size_t rows = 0;
  for (const Block& block : stream_->blocks(tables::host_spans().table))
    rows += block.latest >= from && block.earliest <= to ? block.rows : 0;
  std::vector<std::vector<HostSpan>> by_thread;
  read_spans(from, to, [&](const HostSpan& span) {
    if (span.thread >= by_thread.size()) by_thread.resize(span.thread + 1);
    std::vector<HostSpan>& spans = by_thread[span.thread];
    // The first thread mostly has them all.
    if (spans.empty()) spans.reserve(std::exchange(rows, 0));
    auto slot = spans.end();
    for (moves += kMovesPerSpan; moves > 0 && slot != spans.begin() && std::prev(slot)->start > span.start; --moves)
      --slot;
    spans.insert(slot, span);
  });
  for (std::vector<HostSpan>& spans : by_thread) log_->add_spans(std::move(spans));
  for_each_long_row<5>(*stream_, tables::span_counters(), from, to, [&](Nanos start, const auto& values) {
    const auto [thread, name, count, per, is_estimate] = values;
    log_->span_counts.push_back({start, count, per, text(name), thread_at(thread), is_estimate == 1});
  });
}

Nanos ProcessTraceReader::time_after(Nanos from, std::size_t spans) const {
  std::vector<std::pair<Nanos, std::size_t>> ends;
  for (const Block& block : stream_->blocks(tables::host_spans().table)) {
    if (block.latest >= from && block.earliest <= to_) ends.emplace_back(block.latest, block.rows);
  }
  std::ranges::sort(ends);
  for (std::size_t begun = 0; const auto& [latest, rows] : ends) {
    begun += rows;
    if (begun >= spans && latest < ends.back().first) return std::min(latest, to_);
  }
  return to_;
}

ProcessTrace read_process_trace(const Stream& stream) {
  ProcessTrace log;
  ProcessTraceReader(stream, INT64_MIN, INT64_MAX, log).load_spans(INT64_MIN, INT64_MAX);
  return log;
}

}  // namespace laptime::inline format
