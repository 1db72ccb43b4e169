#include "analysis/model_summary.h"

#include <algorithm>

namespace laptime {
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
  to.self += more.self;
  to.total += more.total;
  to.device += more.device;
  to.device_total += more.device_total;
}

// One process after the other, so that only one is in memory.
class ModelTally {
 public:
  void add_process(const Recording& recording, const Stream& stream) {
    const OperatorLog log = read_operator_log(stream);
    const Attribution places = attribute(log, summary_.tree);
    summary_.layers.resize(summary_.tree.layers().size());
    ids_.clear();
    for (TextId id = 0; id < log.texts.size(); ++id) ids_.push_back(summary_.texts.add(log.texts[id]));
    add_spans(log, places);
    add_work(log, places);
    const PhaseTimes phases = phase_times(log, places);
    for (DeviceUse& device : device_uses(log, places, phases)) {
      device.rank = stream.writer().rank;
      summary_.devices.push_back(std::move(device));
    }
    for (StepUse& step : step_uses(log, places, phases)) {
      step.rank = stream.writer().rank;
      step.start = recording.since_start(stream, step.start);
      summary_.steps.push_back(std::move(step));
    }
  }

  ModelSummary finish() && {
    for (auto layer = static_cast<LayerId>(summary_.layers.size()); layer-- > 1;) {
      LayerUse& outer = summary_.layers[summary_.tree.layers()[layer].parent];
      for (const auto figure :
           {&LayerUse::forward, &LayerUse::backward, &LayerUse::device_forward, &LayerUse::device_backward})
        outer.*figure += summary_.layers[layer].*figure;
    }
    list_operators();
    for (auto& [key, kernel] : kernels_) summary_.kernels.push_back(std::move(kernel));
    std::ranges::stable_sort(summary_.kernels, std::greater(), &KernelUse::time);
    std::ranges::stable_sort(summary_.devices, {}, &DeviceUse::rank);
    std::ranges::stable_sort(summary_.steps, {}, &StepUse::rank);
    return std::move(summary_);
  }

 private:
  OperatorFigures& figures_of(TextId name, TextId inputs) {
    return operators_[std::uint64_t{ids_[name]} << 32 | ids_[inputs]];
  }

  // An operator that only calls another form of itself is one call, as in torch.profiler's tables.
  static bool repeats_parent(const OperatorLog& log, const Attribution& places, SpanIndex index) {
    const SpanIndex parent = places.spans[index].parent;
    return parent != kNoSpan && log.spans[parent].name == log.spans[index].name && places.spans[parent].children == 1;
  }

  static SpanIndex counted_span(const OperatorLog& log, const Attribution& places, SpanIndex index) {
    while (repeats_parent(log, places, index)) index = places.spans[index].parent;
    return index;
  }

  void add_spans(const OperatorLog& log, const Attribution& places) {
    for (SpanIndex index = 0; index < log.spans.size(); ++index) {
      const HostSpan& span = log.spans[index];
      const SpanPlace& place = places.spans[index];
      if (place.layer != 0) {
        LayerUse& layer = summary_.layers[place.layer];
        (place.phase == Phase::kBackward ? layer.backward : layer.forward) += place.self;
      }
      if (place.op == kNoSpan && place.phase == Phase::kOther) continue;
      PlaceUse& use =
          summary_.host_places[{place.phase, place.layer, place.op != kNoSpan ? ids_[log.spans[place.op].name] : 0}];
      use.self += place.self;
      if (span.kind != SpanKind::kOperator) continue;
      const SpanIndex counted = counted_span(log, places, index);
      OperatorFigures& figures = figures_of(span.name, log.spans[counted].inputs);
      figures.self += place.self;
      if (counted != index) continue;
      ++use.calls;
      ++figures.calls;
      figures.total += place.end - span.start;
    }
  }

  void add_to_operators(const OperatorLog& log, const Attribution& places, const WorkPlace& place, Nanos time) {
    SpanIndex op = place.launch != kNoSpan ? places.spans[place.launch].op : kNoSpan;
    if (op == kNoSpan || log.spans[op].name != place.operator_name) {
      if (place.operator_name == 0) return;
      figures_of(place.operator_name, 0).device += time;
      figures_of(place.operator_name, 0).device_total += time;
      return;
    }
    for (bool innermost = true; op != kNoSpan; innermost = false) {
      op = counted_span(log, places, op);
      OperatorFigures& figures = figures_of(log.spans[op].name, log.spans[op].inputs);
      figures.device += innermost ? time : 0;
      figures.device_total += time;
      const SpanIndex parent = places.spans[op].parent;
      op = parent != kNoSpan ? places.spans[parent].op : kNoSpan;
    }
  }

  void add_work(const OperatorLog& log, const Attribution& places) {
    std::multimap<std::int64_t, const WorkCounter*> counters;
    for (const WorkCounter& counter : log.counters) counters.emplace(counter.link, &counter);
    for (std::size_t index = 0; index < log.work.size(); ++index) {
      const DeviceWork& work = log.work[index];
      const WorkPlace& place = places.work[index];
      const Nanos time = work.kind == WorkKind::kCountedKernel ? 0 : work.length;
      const Place where{place.phase, place.layer, ids_[place.operator_name]};
      KernelUse& kernel = kernels_[{where, ids_[work.name], ids_[work.collective]}];
      if (kernel.calls++ == 0) {
        kernel = {where, summary_.texts[ids_[work.name]], work.kind, summary_.texts[ids_[work.collective]], 1};
      }
      kernel.time += time;
      if (work.bytes >= 0) kernel.bytes = kernel.bytes.value_or(0) + std::min(work.bytes, std::int64_t{1} << 42);
      while (const auto counter = counters.extract(work.link)) {
        CounterUse& use = kernel.counters[summary_.texts[ids_[counter.mapped()->name]]];
        use = {use.sum + counter.mapped()->value, use.readings + 1};
      }
      LayerUse& layer = summary_.layers[place.layer];
      (place.phase == Phase::kBackward ? layer.device_backward : layer.device_forward) += time;
      add_to_operators(log, places, place, time);
    }
  }

  void list_operators() {
    std::map<std::string_view, OperatorUse> by_name;
    for (auto& [key, figures] : operators_) {
      const std::string_view name = summary_.texts[static_cast<TextId>(key >> 32)];
      const std::string_view inputs = summary_.texts[static_cast<TextId>(key)];
      if (const auto cost = cost_of(name, inputs)) {
        const auto calls = static_cast<double>(figures.calls);
        figures.cost = {cost->flops * calls, cost->bytes * calls};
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

  ModelSummary summary_;
  std::vector<TextId> ids_;                                       // the summary's, by those of the process
  std::unordered_map<std::uint64_t, OperatorFigures> operators_;  // by name and inputs
  std::map<std::tuple<Place, TextId, TextId>, KernelUse> kernels_;
};

}  // namespace

ModelSummary summarize_model(const Recording& recording) {
  ModelTally tally;
  for (const auto& stream : recording.streams()) {
    if (has_operator_log(*stream)) tally.add_process(recording, *stream);
  }
  return std::move(tally).finish();
}

}  // namespace laptime
