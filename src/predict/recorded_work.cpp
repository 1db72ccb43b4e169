#include "predict/recorded_work.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/intervals.h"
#include "analysis/model_summary.h"
#include "base/error.h"
#include "base/statistics.h"
#include "predict/lowered_log.h"

namespace laptime::predict {
namespace {

struct Tally {
  double count = 0;
  Nanos time = 0;
};

struct Launched {
  Nanos time = 0;
  std::int16_t device = 0;
  bool in_tf32 = false;
};

// By the operators that own them, or else by those that launched them.
std::map<SpanIndex, Launched> kernels_of(const LoweredLog& lowered) {
  std::map<SpanIndex, Launched> kernels;
  for (std::size_t index = 0; const DeviceWork& work : lowered.log.work) {
    const SpanIndex launch = lowered.places.work[index++].launch;
    if (work.kind != WorkKind::kKernel || launch == kNoSpan) continue;
    const SpanIndex op = lowered.owners[launch] != kNoSpan ? lowered.owners[launch] : lowered.places.spans[launch].op;
    if (op == kNoSpan) continue;
    Launched& launched = kernels[op];
    launched.time += work.length;
    launched.device = work.device;
    for (const std::string_view mark : {"tf32", "tensorop", "s1688"})
      launched.in_tf32 |= lowered.log.texts[work.name].find(mark) != std::string_view::npos;
  }
  return kernels;
}

// Of the calls that begin in `when`, or of all. Loading data stays on the host.
WorkloadBuilder sum_up(const LoweredLog& lowered, const std::map<SpanIndex, Launched>& on_gpu, const Intervals* when) {
  const OperatorLog& log = lowered.log;
  const auto is_wanted = [&](Nanos start) {
    if (when == nullptr) return true;
    const auto part = std::ranges::upper_bound(when->parts(), start, {}, &Interval::to);
    return part != when->parts().end() && part->from <= start;
  };
  std::map<std::tuple<std::string_view, std::string_view, bool>, Tally> modelled;
  WorkloadBuilder builder;
  for (SpanIndex index = 0; index < log.spans.size(); ++index) {
    const HostSpan& span = log.spans[index];
    const SpanPlace& place = lowered.places.spans[index];
    if (place.phase == Phase::kDataLoading || !is_wanted(span.start)) continue;
    const auto kernels = on_gpu.find(index);
    const auto time_or = [&](Nanos on_host) {
      if (on_gpu.empty()) return on_host;
      return kernels != on_gpu.end() ? kernels->second.time : 0;
    };
    if (lowered.owners[index] == index) {
      const auto [name, inputs, count] = lowered.call_of(index);
      Tally& tally = modelled[{name, inputs, place.phase == Phase::kOptimizer}];
      tally = {tally.count + count, tally.time + time_or(span.length)};
    } else if (on_gpu.empty() ? lowered.is_unmodelled(index) : kernels != on_gpu.end()) {
      builder.add_unmodelled(log.texts[span.name], 1, to_seconds(time_or(place.self)));
    }
  }
  for (const auto& [key, tally] : modelled) {
    const auto [name, inputs, is_optimizer] = key;
    builder.add({name, inputs, "", tally.count, to_seconds(tally.time), is_optimizer});
  }
  return builder;
}

template <typename Select>
Intervals time_in(const LoweredLog& lowered, const Select& is_chosen) {
  std::vector<Interval> parts;
  for (SpanIndex index = 0; const HostSpan& span : lowered.log.spans) {
    if (is_chosen(span, lowered.places.spans[index++])) parts.push_back({span.start, span.end()});
  }
  return Intervals(std::move(parts));
}

Nanos operator_time(const LoweredLog& lowered) {
  return time_in(lowered,
                 [](const HostSpan& span, const SpanPlace& place) {
                   return span.kind == SpanKind::kOperator && place.phase != Phase::kDataLoading;
                 })
      .length();
}

Job work_of(const LoweredLog& lowered, Nanos in_operators) {
  const std::map<SpanIndex, Launched> on_gpu = kernels_of(lowered);
  const std::string_view shares = on_gpu.empty() ? "the operators' time here" : "the recorded kernels' time";
  Job work{Job::Source::kRecording};
  work.steps = static_cast<std::size_t>(std::ranges::count(lowered.log.spans, SpanKind::kStep, &HostSpan::kind));
  const double steps = std::max(static_cast<double>(work.steps), 1.0);
  work.whole = sum_up(lowered, on_gpu, nullptr).finish(shares, steps, 1);
  work.measured_s = to_seconds(in_operators);
  const auto is_loading = [](const HostSpan&, const SpanPlace& place) { return place.phase == Phase::kDataLoading; };
  work.loading_s = to_seconds(time_in(lowered, is_loading).length()) / steps;
  if (work.steps == 0) return work;
  const Intervals in_steps =
      time_in(lowered, [](const HostSpan& span, const SpanPlace&) { return span.kind == SpanKind::kStep; });
  work.step = sum_up(lowered, on_gpu, &in_steps).finish(shares, steps, steps);
  work.measured_s = to_seconds(in_steps.length()) / steps;
  return work;
}

// The GPU's, if one did the work, and else that of the processes.
std::optional<double> peak_memory(const Recording& recording, const Summary& summary, const Window& window,
                                  bool ran_on_gpu) {
  const Measure measure = ran_on_gpu ? Measure::kGpuPeakMemory : Measure::kPeakMemory;
  if (window.to == INT64_MAX) return summary.total[measure];
  std::optional<double> peak;
  for (const Lap& lap : summary.laps) {
    const Nanos start = recording.since_start(*lap.stream, lap.start);
    const bool is_inside = start >= window.from && start < window.to;
    if (const auto own = is_inside ? lap.measures[measure] : std::nullopt) peak = std::max(peak.value_or(0), *own);
  }
  return peak ? peak : summary.total[measure];
}

const Gpu& gpu_of(const OperatorLog& log, std::int16_t device, const Catalogue& catalogue) {
  const auto name = log.device_names.find(device);
  if (name == log.device_names.end()) throw invalid("the recording doesn't name its GPU; give it with --gpu");
  return catalogue.at(log.texts[name->second]);
}

}  // namespace

Job recorded_work(const Recording& recording, const Summary& summary, const Window& window) {
  Job work;
  Nanos longest = 0;
  std::vector<Nanos> times;
  bool ran_on_gpu = false;
  for (const auto& stream : recording.streams()) {
    if (!has_operator_log(*stream)) continue;
    const LoweredLog lowered(read_operator_log(recording, *stream, window));
    const Nanos time = operator_time(lowered);
    times.push_back(time);
    if (time <= longest) continue;
    longest = time;
    work = work_of(lowered, time);
    ran_on_gpu = !lowered.log.work.empty();
  }
  if (longest == 0) {
    throw invalid(fmt::format("{} has no PyTorch operators{}; record with `laptime run --profile` or %%laptime profile",
                              summary.header.path, window.to == INT64_MAX ? "" : " in those cells"));
  }
  if (work.whole.items.empty()) {
    throw invalid(
        fmt::format("none of the operators in {} can be predicted; that needs PyTorch's, with their shapes "
                    "(torch.profiler's record_shapes=True)",
                    summary.header.path));
  }
  work.title = summary.header.path;
  if (const auto busy = std::ranges::count_if(times, [&](Nanos time) { return time > longest / 20; }); busy > 1)
    work.assumptions.push_back(fmt::format("{} processes ran operators; this is the busiest one, on one GPU", busy));
  if (!ran_on_gpu)
    work.assumptions.emplace_back("the memory is the peak of the processes here, with their libraries and data");
  work.whole.peak_memory_bytes = peak_memory(recording, summary, window, ran_on_gpu);
  if (work.step) work.step->peak_memory_bytes = work.whole.peak_memory_bytes;
  return work;
}

std::vector<Measurement> recorded_measurements(const Recording& recording, const Catalogue& catalogue, const Gpu* gpu) {
  std::vector<Measurement> measurements;
  for (const auto& stream : recording.streams()) {
    if (!has_operator_log(*stream)) continue;
    const LoweredLog lowered(read_operator_log(recording, *stream, {}));
    const OperatorLog& log = lowered.log;
    std::map<std::tuple<TextId, TextId, std::int16_t, bool>, std::vector<double>> times;
    for (const auto& [owner, launched] : kernels_of(lowered)) {
      if (lowered.owners[owner] != owner) continue;
      times[{log.spans[owner].name, log.spans[owner].inputs, launched.device, launched.in_tf32}].push_back(
          to_seconds(launched.time));
    }
    for (auto& [key, seconds] : times) {
      const auto [name, inputs, device, in_tf32] = key;
      const auto launches = lower(log.texts[name], log.texts[inputs]).value_or(std::vector<Launches>());
      if (launches.size() != 1) continue;
      Operation op = launches[0].operation;
      if (in_tf32 && op.type == DataType::kFp32) op.type = DataType::kTf32;
      const Gpu& measured_on = gpu != nullptr ? *gpu : gpu_of(log, device, catalogue);
      const double time = quantile(std::move(seconds), 0.5) / launches[0].count;
      if (time > 0 && measured_on.has(op.type)) measurements.push_back({op, &measured_on, Target::kTime, time});
    }
  }
  return measurements;
}

}  // namespace laptime::predict
