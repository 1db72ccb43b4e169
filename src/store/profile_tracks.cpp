// The tracks of one profile: each thread's operators, each stream of a device, and each thread's samples.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>

#include "store/mixed_stacks.h"
#include "store/profile_reader.h"
#include "store/sources.h"
#include "store/symbol_names.h"
#include "store/track_writer.h"

namespace laptime::inline store {
namespace {

// By SpanKind, and by WorkKind.
constexpr std::array kSpanSlices{SliceKind::kOperator, SliceKind::kAnnotation, SliceKind::kLayer,
                                 SliceKind::kLaunch,   SliceKind::kStep,       SliceKind::kHelp};
constexpr std::array kWorkSlices{SliceKind::kKernel, SliceKind::kCopy, SliceKind::kMemset, SliceKind::kCountedKernel};

// Turns a thread's samples into slices: a frame stays open for as long as successive stacks share it.
//
// A sample stands for the time before it, and several may be taken at once, as for running and for waiting. So they are
// laid out from the last one backwards, and a sample moves where the next one needs its room. Weights are coarse, so a
// sample reaches back to the one before unless the thread has clearly paused.
void write_as_slices(std::vector<ThreadSample>& samples, const TraceNames& names, TrackWriter& writer) {
  constexpr Nanos kFurthestMove = kSecond;
  constexpr Nanos kShortestPause = 5 * kMillisecond;
  for (std::size_t index = samples.size() - 1; index-- > 0;) {
    const ThreadSample& next = samples[index + 1];
    samples[index].time = std::clamp(next.time - next.weight, samples[index].time - kFurthestMove, samples[index].time);
  }
  std::vector<FrameId> open;
  std::vector<FrameId> path;
  Nanos now = kLongAgo;
  for (const ThreadSample& sample : samples) {
    path.clear();
    for (NodeId node = sample.stack; node != 0; node = names.stacks.parent(node))
      path.push_back(names.stacks.nodes()[node].frame);
    std::ranges::reverse(path);
    const bool paused = sample.time - sample.weight - now > kShortestPause;
    const auto shared = paused ? 0 : static_cast<std::size_t>(std::ranges::mismatch(open, path).in1 - open.begin());
    for (; open.size() > shared; open.pop_back()) writer.leave(now);
    const Nanos start = paused ? sample.time - sample.weight : now;
    for (; open.size() < path.size(); open.push_back(path[open.size()]))
      writer.enter({.kind = SliceKind::kSample, .name = names.frame_names[path[open.size()]]}, start);
    now = sample.time;
  }
  for (; !open.empty(); open.pop_back()) writer.leave(now);
}

class ProfileSource {
 public:
  ProfileSource(TraceWalk& walk, const Stream& stream, TraceTrack process, std::size_t spans_per_chunk)
      : walk_(&walk),
        names_(&walk.visitor->names),
        process_(std::move(process)),
        offset_(walk.store->recording->since_start(stream, 0)),
        end_(walk.store->recording->since_start(stream, stream.latest())),
        reader_(*walk.store->recording, stream, walk.window, names_->layers, spans_per_chunk),
        log_(&reader_.log()),
        mixer_(*log_),
        first_step_(names_->steps.size()),
        flows_(log_->work.size()),
        threads_(log_->threads.size()) {
    for (const Step& step : reader_.steps()) names_->steps.push_back(text(step.name));
  }

  void run(bool wants_operators, bool wants_work, bool wants_samples) {
    while (reader_.next()) {
      const std::vector<std::uint64_t> flows = number_flows();
      if (wants_operators) add_spans(flows);
    }
    if (wants_samples && !log_->samples.empty()) add_samples();
    for (const std::unique_ptr<TrackWriter>& writer : threads_) {
      if (writer) writer->finish();
    }
    if (wants_work) add_work();
  }

 private:
  TextId text(TextId own) {
    if (own >= ids_.size()) ids_.resize(log_->texts.size());
    if (ids_[own] == 0 && own != 0) ids_[own] = names_->texts.add(log_->texts[own]);
    return ids_[own];
  }

  std::uint32_t step_at(Nanos time) {
    const std::vector<Step>& steps = reader_.steps();
    const bool is_same = steps_begun_ > 0 && steps[steps_begun_ - 1].time.from <= time &&
                         (steps_begun_ == steps.size() || time < steps[steps_begun_].time.from);
    if (!is_same) {
      steps_begun_ = static_cast<std::size_t>(
          std::ranges::upper_bound(steps, time, {}, [](const Step& step) { return step.time.from; }) - steps.begin());
    }
    const bool is_inside = steps_begun_ > 0 && time < steps[steps_begun_ - 1].time.to;
    return is_inside ? static_cast<std::uint32_t>(first_step_ + steps_begun_ - 1) : 0;
  }

  TraceTrack thread_track(TrackKind kind, std::uint16_t index) const {
    const HostThread& thread = log_->threads[index];
    TraceTrack track = process_;
    track.kind = kind;
    track.thread = thread.id;
    track.thread_name = thread.name != 0 ? std::string(log_->texts[thread.name]) : fmt::format("thread {}", thread.id);
    track.name = fmt::format("{} of thread {}", kind == TrackKind::kSamples ? "samples" : "operators", thread.id);
    return track;
  }

  // By the chunk's spans. Empty if it has launched nothing.
  std::vector<std::uint64_t> number_flows() {
    const Attribution& contexts = reader_.contexts();
    std::vector<std::uint64_t> flows(contexts.new_work.empty() ? 0 : log_->spans.size());
    for (const std::uint32_t work : contexts.new_work) {
      const SpanIndex launch = contexts.work[work].launch;
      if (launch == kNoSpan) continue;
      if (flows[launch] == 0) flows[launch] = ++walk_->flows;
      flows_[work] = flows[launch];
    }
    return flows;
  }

  void add_spans(const std::vector<std::uint64_t>& flows) {
    const Attribution& contexts = reader_.contexts();
    for (SpanIndex next = 0; const HostSpan& span : log_->spans) {
      const SpanIndex index = next++;
      if (span.start < contexts.time.from) continue;
      std::unique_ptr<TrackWriter>& writer = threads_[span.thread];
      if (!writer) writer = std::make_unique<TrackWriter>(*walk_, thread_track(TrackKind::kOperators, span.thread));
      const SpanContext& context = contexts.spans[index];
      writer->add({.kind = kSpanSlices.at(static_cast<std::size_t>(span.kind)),
                   .name = text(span.name),
                   .start = span.start + offset_,
                   .end = context.end + offset_,
                   .layer = context.layer,
                   .step = step_at(span.start),
                   .inputs = text(span.inputs),
                   .phase = context.phase,
                   .repeats_parent = repeats_parent(*log_, contexts, index),
                   .flow = flows.empty() ? 0 : flows[index]});
    }
  }

  void add_work() {
    std::map<std::pair<int, int>, std::vector<std::uint32_t>> queues;
    for (std::uint32_t index = 0; const DeviceWork& work : log_->work)
      queues[{work.device, work.stream}].push_back(index++);
    for (const auto& [queue, indices] : queues) {
      TraceTrack track = process_;
      track.kind = TrackKind::kDevice;
      track.device = queue.first;
      track.queue = queue.second;
      track.name = fmt::format("gpu{} stream {}", queue.first, queue.second);
      if (const auto name = log_->device_names.find(queue.first); name != log_->device_names.end())
        track.device_name = log_->texts[name->second];
      TrackWriter writer(*walk_, std::move(track));
      for (const std::uint32_t index : indices) writer.add(work_slice(index, writer));
      writer.finish();
    }
  }

  Slice work_slice(std::uint32_t index, TrackWriter& writer) {
    const DeviceWork& work = log_->work[index];
    const WorkContext& context = reader_.contexts().work[index];
    // It belongs to the lap and the step that asked for it, however far the device lags.
    const Nanos launched = context.launch != kNoSpan ? context.launch_time.from : work.start;
    return {.kind = kWorkSlices.at(static_cast<std::size_t>(work.kind)),
            .name = text(work.name),
            .start = work.start + offset_,
            .end = work.end() + offset_,
            .lap = writer.lap_at(launched + offset_),
            .layer = context.layer,
            .step = step_at(launched),
            .operator_name = text(context.operator_name),
            .collective = text(work.collective),
            .phase = context.phase,
            .flow = flows_[index],
            .bytes = work.bytes != kNull ? std::optional(work.bytes) : std::nullopt};
  }

  void add_python_frames() {
    const Sources sources(*walk_->store->recording);
    const Nanos end = std::min(end_, walk_->window.to);
    for (const StackFrame& frame : std::span(log_->frames).subspan(1)) {
      const Source* source = sources.latest(log_->texts[frame.file], end);
      const std::string_view file = (source != nullptr ? source->cell : std::nullopt).value_or(log_->texts[frame.file]);
      CallFrame code{.name = log_->texts[frame.function], .file = file, .is_users = frame.is_users};
      if (frame.line > 0) code.line = frame.line;
      const std::string shown = fmt::format("{} ({}:{})", code.name, file.substr(file.rfind('/') + 1), frame.line);
      python_frames_.push_back(walk_->add_frame(code, shown));
    }
  }

  FrameId native_frame(NativeId id) {
    native_frames_.resize(log_->native_frames.size());
    if (native_frames_[id] != 0) return native_frames_[id];
    const CallFrame frame = mixer_.frame_of(id);
    return native_frames_[id] = walk_->add_frame(frame, frame.name);
  }

  NodeId node_of(StackId stack, NativeId callers, bool borrows, LayerId layer, TextId operator_name) {
    const auto [entry, is_new] = callers_.try_emplace({stack, callers, borrows, layer, operator_name});
    if (!is_new) return entry->second;
    const MixedStack mixed = mixer_.mix(stack, callers, borrows);
    NodeId node = 0;
    for (const auto& [is_native, id] : mixed.outer)
      node = names_->stacks.child(node, is_native ? native_frame(id) : python_frames_[id]);
    node = inner_node(node, FrameKind::kLayer, names_->label_of(layer));
    node = inner_node(node, FrameKind::kOperator, text(operator_name));
    for (const NativeId id : mixed.inner) node = names_->stacks.child(node, native_frame(id));
    return entry->second = node;
  }

  NodeId inner_node(NodeId node, FrameKind kind, TextId name, TextId library = 0) {
    if (name == 0) return node;
    FrameId& frame = frames_[{kind, name, library}];
    CallFrame code{names_->texts[name], kind};
    if (library != 0) code.file = log_->texts[library];
    if (frame == 0) frame = walk_->add_frame(code, code.name);
    return names_->stacks.child(node, frame);
  }

  ThreadSample sample_of(const StackSample& sample, const SampleContext& context) {
    TextId& label = labels_[{sample.state, sample.symbol, sample.library}];
    if (label == 0)
      label = names_->texts.add(sample_label(sample.state, log_->texts[sample.symbol], log_->texts[sample.library]));
    const bool works = is_unwound(sample);
    const NodeId node = node_of(sample.stack, sample.callers, !works, context.layer, context.operator_name);
    return {
        .time = sample.time + offset_,
        .weight = sample.weight,
        .stack = inner_node(node, works ? FrameKind::kNative : FrameKind::kState, label, works ? sample.library : 0),
        .caller = node_of(context.stack, 0, /*borrows=*/true, 0, 0),
        .state = context.state,
        .phase = context.phase,
        .layer = context.layer,
        .operator_name = text(context.operator_name),
        .symbol = text(sample.symbol),
        .library = text(sample.library)};
  }

  void add_samples() {
    const std::vector<SampleContext> contexts = reader_.sample_contexts();
    add_python_frames();
    std::map<std::uint16_t, std::vector<std::uint32_t>> by_thread;
    for (std::uint32_t index = 0; const StackSample& sample : log_->samples)
      by_thread[sample.thread].push_back(index++);
    for (const auto& [thread, indices] : by_thread) {
      std::vector<ThreadSample> samples;
      samples.reserve(indices.size());
      for (const std::uint32_t index : indices) samples.push_back(sample_of(log_->samples[index], contexts[index]));
      TrackWriter writer(*walk_, thread_track(TrackKind::kSamples, thread));
      if (walk_->visitor->takes_samples()) {
        for (const ThreadSample& sample : samples) writer.add(sample);
      } else {
        write_as_slices(samples, *names_, writer);
      }
      writer.finish();
    }
  }

  TraceWalk* walk_;
  TraceNames* names_;
  TraceTrack process_;
  Nanos offset_;
  Nanos end_;
  ProfileReader reader_;
  const ProcessTrace* log_;
  StackMixer mixer_;
  std::size_t first_step_;
  std::size_t steps_begun_ = 0;       // by the time that was last asked about
  std::vector<std::uint64_t> flows_;  // by work
  std::vector<std::unique_ptr<TrackWriter>> threads_;
  std::vector<TextId> ids_;                                           // the walk's by the log's; 0 until it is needed
  std::map<std::tuple<FrameKind, TextId, TextId>, FrameId> frames_;   // by name and library
  std::map<std::tuple<SampleState, TextId, TextId>, TextId> labels_;  // by symbol and library
  std::vector<FrameId> python_frames_{0};                             // by the log's stacks
  std::vector<FrameId> native_frames_;                                // by the log's; 0 until it is needed
  // The node of a sample's innermost caller, by the arguments of `node_of`.
  std::map<std::tuple<StackId, NativeId, bool, LayerId, TextId>, NodeId> callers_;
};

}  // namespace

void walk_profile(TraceWalk& walk, const Stream& stream, std::size_t spans_per_chunk) {
  TraceTrack process =
      walk.store->track_of(TrackKind::kOperators, stream, stream.writer().process.pid, stream.writer().rank);
  const auto wants = [&](TrackKind kind, const Schema& table) {
    process.kind = kind;
    return !stream.blocks(table.table).empty() && walk.visitor->wants(process);
  };
  const bool operators = wants(TrackKind::kOperators, tables::host_spans());
  const bool work = wants(TrackKind::kDevice, tables::device_work());
  const bool samples = wants(TrackKind::kSamples, tables::stack_samples());
  if (!operators && !work && !samples) return;
  ProfileSource(walk, stream, process, spans_per_chunk).run(operators, work, samples);
  stream.release_pages();
}

}  // namespace laptime::inline store
