#include "analysis/profile/profile_summary.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "format/trace_sessions.h"
#include "store/profile_reader.h"

namespace laptime::inline analysis::inline profile {
namespace {

void add(OperatorFigures& to, const OperatorFigures& more) {
  // A sum is unknown if any part of it is.
  if (to.calls == 0) {
    to.cost = more.cost;
  } else if (to.cost && more.cost) {
    to.cost = {to.cost->flops + more.cost->flops, to.cost->bytes + more.cost->bytes};
  } else if (more.calls > 0) {
    to.cost.reset();
  }
  to.calls += more.calls;
  to.traced_calls += more.traced_calls;
  to.traced_cost = {to.traced_cost.flops + more.traced_cost.flops, to.traced_cost.bytes + more.traced_cost.bytes};
  to.self += more.self;
  to.total += more.total;
  to.device += more.device;
  to.device_total += more.device_total;
  add(to.self_counts, more.self_counts);
  add(to.total_counts, more.total_counts);
  to.is_self_estimated |= more.is_self_estimated;
  to.is_total_estimated |= more.is_total_estimated;
}

// The part before `end`, without the step that it cuts.
Intervals steady_before(const Intervals& steady, std::span<const Step> steps, Nanos end) {
  for (const Step& step : steps) {
    if (step.time.from < end && end < step.time.to && &step != steps.data()) end = step.time.from;
  }
  std::vector<Interval> parts;
  for (const auto& [from, to] : steady.parts()) {
    if (from < end) parts.push_back({from, std::min(to, end)});
  }
  return Intervals(std::move(parts));
}

}  // namespace

// Adds one process, chunk by chunk.
class ProfileTally::ProcessTally {
 public:
  ProcessTally(ProfileTally& tally, const Recording& recording, const Stream& stream)
      : tally_(&tally),
        summary_(&tally.summary_),
        stream_(&stream),
        offset_(recording.since_start(stream, 0)),
        range_(on_clock_of(recording, stream, tally.window_)),
        reader_(recording, stream, tally.window_, summary_->tree, tally.spans_per_chunk_),
        steady_(steady_times(reader_.steps())),
        trace_end_(read_trace_end(stream).value_or(INT64_MAX)) {
    if (trace_end_ != INT64_MAX && trace_end_ <= range_.to) {
      steady_ = steady_before(steady_, reader_.steps(), trace_end_);
      summary_->trace_end =
          std::min(summary_->trace_end.value_or(INT64_MAX), recording.since_start(stream, trace_end_));
    }
    for (const WorkCounter& counter : reader_.log().counters) work_counters_.emplace(counter.link, &counter);
  }

  void run() {
    const ProcessTrace& log = reader_.log();
    const Attribution& contexts = reader_.contexts();
    HostActivity host(log, reader_.steps(), reader_.pauses());
    std::optional<RankTally> rank;
    if (stream_->writer().rank) rank.emplace(log);
    adopt_texts();
    const std::vector<TextId> counters = adopt_counters();
    while (reader_.next()) {
      adopt_texts();
      summary_->layers.resize(summary_->tree.size());
      add_spans(log, contexts, OperatorCounts(log, contexts, counters));
      add_work(log, contexts);
      host.add_chunk(contexts);
      if (rank) rank->add_chunk();
    }
    mark_estimates(reader_.estimates());
    summary_->joined_launches += contexts.joined_launches;
    summary_->unjoined_launches += contexts.unjoined_launches;
    add_samples(log, reader_.sample_contexts());

    std::vector<DeviceUse> devices = host.device_uses(contexts);
    const bool is_all_steady = steady_.contains(kLongAgo) && trace_end_ == INT64_MAX;
    add_devices(is_all_steady ? devices : host.device_uses(contexts, &steady_), tally_->steady_devices_);
    add_devices(std::move(devices), tally_->devices_);

    std::vector<StepUse> steps = host.step_uses(contexts);
    for (StepUse& step : steps) step.is_traced = step.start + step.wall <= trace_end_;
    if (rank) add_rank(*rank, steps);
    for (StepUse& step : join_resumed(std::move(steps), reader_.steps())) {
      step.rank = stream_->writer().rank;
      step.wall = std::accumulate(step.phases.begin(), step.phases.end(), Nanos{0});
      step.start += offset_;
      summary_->steps.push_back(std::move(step));
    }
  }

 private:
  void adopt_texts() {
    const TextPool& texts = reader_.log().texts;
    for (auto id = static_cast<TextId>(ids_.size()); id < texts.size(); ++id)
      ids_.push_back(summary_->texts.add(texts[id]));
    has_formula_.resize(ids_.size());
  }

  void add_devices(std::vector<DeviceUse> uses, Devices& all) const {
    const WriterInfo& writer = stream_->writer();
    for (DeviceUse& use : uses) {
      use.rank = writer.rank;
      const auto [entry, is_new] = all.try_emplace({use.rank, writer.process.host, writer.process.pid, use.index}, use);
      if (!is_new) entry->second.add(use);
    }
  }

  void add_rank(RankTally& rank, std::vector<StepUse>& steps) {
    const ProcessTrace& log = reader_.log();
    // Without their kernels, the later steps would seem to wait for nothing.
    const auto untraced = log.work.empty() ? steps.end() : std::ranges::find(steps, false, &StepUse::is_traced);
    std::vector<StepUse> traced(steps.begin(), untraced);
    std::optional<RankProfile> profile = rank.finish(traced);
    std::ranges::move(traced, steps.begin());
    if (!profile) return;
    profile->rank = stream_->writer().rank.value_or(0);
    profile->range = {profile->range.from + offset_, profile->range.to + offset_};
    summary_->ranks.push_back(std::move(*profile));
  }

  // Through a direct-mapped cache, since it is asked for each span. The name is the log's.
  ContextUse& use_of(const OperatorContext& context) {
    const std::size_t hash =
        (std::size_t{context.operator_name} * 97 + context.layer) * kPhases + static_cast<std::size_t>(context.phase);
    auto& [key, use] = recent_uses_[hash % recent_uses_.size()];
    if (use == nullptr || key != context)
      use = &summary_->host_contexts[{context.phase, context.layer, ids_[context.operator_name]}];
    key = context;
    return *use;
  }

  std::uint64_t key_of(TextId name, TextId inputs) const { return std::uint64_t{ids_[name]} << 32 | ids_[inputs]; }

  OperatorFigures& figures_of(TextId name, TextId inputs) { return tally_->operators_[key_of(name, inputs)]; }

  // An operator that repeats its parent may have no figures of its own.
  void mark_estimates(const FoldedSpans::Estimates& estimates) {
    summary_->estimated_calls += estimates.calls;
    for (const auto& call : estimates.self) {
      const auto found = tally_->operators_.find(key_of(call.first, call.second));
      if (found == tally_->operators_.end()) continue;
      found->second.is_self_estimated = true;
      found->second.is_total_estimated |= estimates.total.contains(call);
    }
  }

  // Null for an operator whose cost is never known, or that is not of the usual work.
  CallShape* shape_of(const HostSpan& span, LayerId layer) {
    if (!steady_.contains(span.start)) return nullptr;
    const TextId name = ids_[span.name];
    const TextId inputs = ids_[span.inputs];
    std::optional<bool>& has_formula = has_formula_[span.name];
    if (!has_formula) has_formula = has_cost_formula(summary_->texts[name]);
    if (!*has_formula) return nullptr;
    return &tally_->shapes_[{name, inputs, layer}];
  }

  static SpanIndex counted_span(const ProcessTrace& log, const Attribution& contexts, SpanIndex index) {
    while (repeats_parent(log, contexts, index)) index = contexts.spans[index].parent;
    return index;
  }

  // All of the summary's by their ids in the log, or none if this process has none.
  std::vector<TextId> adopt_counters() {
    constexpr std::size_t kMostCounters = 64;
    std::vector<TextId>& all = tally_->counter_names_;
    const std::vector<TextId> own = reader_.counter_names();
    if (own.empty()) return {};
    for (const TextId name : own) {
      if (all.size() < kMostCounters && std::ranges::count(all, ids_[name]) == 0) all.push_back(ids_[name]);
    }
    std::vector<TextId> names;
    names.reserve(all.size());
    for (const TextId name : all) names.push_back(reader_.log().texts.find(summary_->texts[name]).value_or(0));
    return names;
  }

  void add_spans(const ProcessTrace& log, const Attribution& contexts, const OperatorCounts& counts) {
    for (SpanIndex next = 0; const HostSpan& span : log.spans) {
      const SpanIndex index = next++;
      const SpanContext& context = contexts.spans[index];
      // The operator that is helped has that time.
      if (context.op != kNoSpan && log.spans[context.op].kind == SpanKind::kHelp) continue;
      // Inside a module, the samples have an annotation's time.
      if (span.kind == SpanKind::kAnnotation && span.scope != 0 && context.op == kNoSpan) continue;
      if (context.layer != 0) {
        LayerUse& layer = summary_->layers[context.layer];
        (context.phase == Phase::kBackward ? layer.backward : layer.forward) += context.self;
      }
      if (context.op == kNoSpan && context.phase == Phase::kOther) continue;
      ContextUse& use = use_of({context.phase, context.layer, context.op != kNoSpan ? log.spans[context.op].name : 0});
      use.self += context.self;
      if (span.kind != SpanKind::kOperator) continue;
      const SpanIndex counted = counted_span(log, contexts, index);
      OperatorFigures& figures = figures_of(span.name, log.spans[counted].inputs);
      figures.self += context.self;
      if (!steady_.contains(span.start)) summary_->unsteady_host += context.self;
      counts.add_self(index, context.self, figures.self_counts);
      counts.add_self(index, context.self, summary_->layers[context.layer].counts);
      if (counted != index) continue;
      ++use.calls;
      ++figures.calls;
      figures.traced_calls += static_cast<int>(span.start < trace_end_);
      figures.total += context.end - span.start;
      if (CallShape* shape = shape_of(span, context.layer)) {
        ++shape->calls;
        shape->host += context.end - span.start;
      }
      counts.add_total(index, context.end - span.start, figures.total_counts);
    }
  }

  // A module's time between its operators is known from samples alone.
  void add_samples(const ProcessTrace& log, std::span<const SampleContext> contexts) {
    for (std::size_t index = 0; const StackSample& sample : log.samples) {
      const SampleContext& context = contexts[index++];
      if (sample.scope == 0 || context.op != kNoSpan) continue;
      LayerUse& layer = summary_->layers[context.layer];
      (context.phase == Phase::kBackward ? layer.backward : layer.forward) += sample.weight;
      summary_->host_contexts[{context.phase, context.layer, 0}].self += sample.weight;
    }
    const WriterInfo& writer = stream_->writer();
    if (!tally_->main_process_ && !log.samples.empty()) tally_->main_process_ = writer.process.pid;
    tally_->samples_.add(log, contexts, ids_, writer.rank || tally_->main_process_ == writer.process.pid);
    tally_->samples_.add_facts(*stream_, range_.from, range_.to);
  }

  void add_to_operators(const ProcessTrace& log, const Attribution& contexts, const WorkContext& context, Nanos time) {
    SpanIndex op = context.launch != kNoSpan ? contexts.spans[context.launch].op : kNoSpan;
    if (op == kNoSpan || log.spans[op].name != context.operator_name) {
      if (context.operator_name == 0) return;
      figures_of(context.operator_name, 0).device += time;
      figures_of(context.operator_name, 0).device_total += time;
      return;
    }
    for (bool innermost = true; op != kNoSpan; innermost = false) {
      op = counted_span(log, contexts, op);
      OperatorFigures& figures = figures_of(log.spans[op].name, log.spans[op].inputs);
      figures.device += innermost ? time : 0;
      figures.device_total += time;
      if (CallShape* shape = shape_of(log.spans[op], contexts.spans[op].layer)) shape->device += time;
      const SpanIndex parent = contexts.spans[op].parent;
      op = parent != kNoSpan ? contexts.spans[parent].op : kNoSpan;
    }
  }

  void add_work(const ProcessTrace& log, const Attribution& contexts) {
    for (const std::size_t index : contexts.new_work) {
      const DeviceWork& work = log.work[index];
      const WorkContext& context = contexts.work[index];
      const Nanos time = work.kind == WorkKind::kCountedKernel ? 0 : work.length;
      const OperatorContext where{context.phase, context.layer, ids_[context.operator_name]};
      auto& [kernel, counters] = tally_->kernels_[{where, ids_[work.name], ids_[work.collective]}];
      if (kernel.calls++ == 0) kernel.kind = work.kind;
      kernel.time += time;
      const bool is_steady = steady_.contains(launch_time(log, contexts, index));
      if (is_steady) kernel.steady_time += time;
      if (!is_steady && context.operator_name != 0) summary_->unsteady_device += time;
      if (work.bytes >= 0) kernel.bytes = kernel.bytes.value_or(0) + std::min(work.bytes, std::int64_t{1} << 42);
      while (const auto counter = work_counters_.extract(work.link)) {
        CounterUse& use = counters[ids_[counter.mapped()->name]];
        use = {use.sum + counter.mapped()->value, use.readings + 1};
      }
      LayerUse& layer = summary_->layers[context.layer];
      (context.phase == Phase::kBackward ? layer.device_backward : layer.device_forward) += time;
      add_to_operators(log, contexts, context, time);
    }
  }

  ProfileTally* tally_;
  ProfileSummary* summary_;
  const Stream* stream_;
  Nanos offset_;
  Interval range_;
  ProfileReader reader_;
  Intervals steady_;
  Nanos trace_end_;
  std::multimap<std::int64_t, const WorkCounter*> work_counters_;  // those that no work has taken yet, by link
  std::array<std::pair<OperatorContext, ContextUse*>, 1021> recent_uses_{};
  // Both by the ids of the process's texts.
  std::vector<TextId> ids_;  // the summary's
  std::vector<std::optional<bool>> has_formula_;
};

void ProfileTally::add_process(const Recording& recording, const Stream& stream) {
  ProcessTally(*this, recording, stream).run();
  stream.release_pages();
}

ProfileSummary ProfileTally::finish(const Recording& recording) && {
  samples_.add_outsiders(recording, window_, summary_.texts);
  summary_.samples = std::move(samples_).finish(recording, summary_.texts, window_);
  for (auto layer = static_cast<LayerId>(summary_.layers.size()); layer-- > 1;) {
    LayerUse& outer = summary_.layers[summary_.tree.parent(layer)];
    for (const auto figure :
         {&LayerUse::forward, &LayerUse::backward, &LayerUse::device_forward, &LayerUse::device_backward})
      outer.*figure += summary_.layers[layer].*figure;
    add(outer.counts, summary_.layers[layer].counts);
  }
  list_operators();
  list_kernels_and_shapes();
  for (const TextId name : counter_names_) summary_.counter_names.push_back(summary_.texts[name]);
  summary_.has_compiled_code = std::ranges::any_of(summary_.operators, [](const OperatorUse& use) {
    return use.name.starts_with("Torch-Compiled Region") || use.name.starts_with("CompiledFunction");
  });
  for (auto& [key, device] : devices_) summary_.devices.push_back(std::move(device));
  for (auto& [key, device] : steady_devices_) summary_.steady_devices.push_back(std::move(device));
  std::ranges::stable_sort(summary_.steps, {}, [](const StepUse& step) { return std::pair(step.rank, step.start); });
  return std::move(summary_);
}

void ProfileTally::list_operators() {
  std::map<std::string_view, OperatorUse> by_name;
  for (auto& [key, figures] : operators_) {
    const std::string_view name = summary_.texts[static_cast<TextId>(key >> 32)];
    const std::string_view inputs = summary_.texts[static_cast<TextId>(key)];
    if (const auto cost = cost_of(name, inputs)) {
      const auto calls = static_cast<double>(figures.calls);
      figures.cost = {cost->flops * calls, cost->bytes * calls};
      const auto traced = static_cast<double>(figures.traced_calls);
      figures.traced_cost = {cost->flops * traced, cost->bytes * traced};
    }
    OperatorUse& use = by_name[name];
    use.name = name;
    add(use.figures, figures);
    if (!inputs.empty()) use.by_inputs.emplace_back(inputs, figures);
  }
  const auto weight = [](const OperatorFigures& figures) { return std::pair(-figures.device, -figures.self); };
  for (auto& [name, use] : by_name) {
    std::ranges::sort(use.by_inputs, {},
                      [&](const auto& entry) { return std::pair(weight(entry.second), entry.first); });
    summary_.operators.push_back(std::move(use));
  }
  std::ranges::stable_sort(summary_.operators, {}, [&](const OperatorUse& use) { return weight(use.figures); });
}

void ProfileTally::list_kernels_and_shapes() {
  const TextPool& texts = summary_.texts;
  for (const auto& [key, use] : kernels_) {
    const auto& [context, name, collective] = key;
    KernelUse& kernel = summary_.kernels.emplace_back(use.first);
    kernel.context = context;
    kernel.name = texts[name];
    kernel.collective = texts[collective];
    for (const auto& [counter, readings] : use.second) kernel.counters[texts[counter]] = readings;
  }
  std::ranges::stable_sort(summary_.kernels, std::greater(), &KernelUse::time);
  for (const auto& [key, shape] : shapes_) {
    const auto& [name, inputs, layer] = key;
    summary_.shapes.push_back({texts[name], texts[inputs], layer, shape.calls, shape.host, shape.device});
  }
}

GpuFigures KernelUse::figures() const {
  GpuFigures all;
  for (const auto& [counter, use] : counters) {
    const auto readings = static_cast<double>(use.readings);
    all.emplace(counter, adds_up(counter) ? use.sum * (static_cast<double>(calls) / readings) : use.sum / readings);
  }
  add_derived_gpu_figures(all);
  return all;
}

bool KernelUse::took_turns() const {
  return std::ranges::any_of(counters, [&](const auto& entry) { return entry.second.readings < calls; });
}

ProfileSummary summarize_profile(const Recording& recording, const Window& window) {
  ProfileTally tally(window);
  for (const Stream* stream : profiled_streams(recording, window)) tally.add_process(recording, *stream);
  return std::move(tally).finish(recording);
}

}  // namespace laptime::inline analysis::inline profile
