#include "analysis/steps/all_steps.h"

#include <fmt/format.h>

#include <numeric>
#include <ranges>

#include "analysis/profile/profile_tables.h"
#include "analysis/profile/roofline.h"
#include "perfmodel/operator_inputs.h"
#include "store/profile_reader.h"
#include "table/table_builder.h"

namespace laptime::inline analysis::inline steps {
namespace {

double mean_wall(const MonitoredSteps& steps) { return steps.wall_s / static_cast<double>(steps.count); }

double without_checkpoints(const MonitoredSteps& steps) {
  return steps.wall_s - steps.parts_s[static_cast<std::size_t>(StepPart::kCheckpoint)].value_or(0);
}

// Of one kind in one run.
void mark_warm_up(std::span<NumberedSteps* const> run) {
  constexpr std::size_t kMostWarmUp = 3;
  std::vector<double> later;
  for (const NumberedSteps* steps : run | std::views::drop(1)) later.push_back(mean_wall(*steps));
  if (later.empty()) return;
  std::ranges::nth_element(later, later.begin() + ((std::ssize(later) - 1) / 2));
  const double usual = later[(later.size() - 1) / 2];
  // The first step lacks whatever the loop does before the model's call, and may be far shorter for that.
  std::size_t unsteady = mean_wall(*run.front()) < usual / 2 ? 1 : 0;
  for (std::size_t index = 0; index < std::min(run.size() - 1, kMostWarmUp); ++index) {
    if (without_checkpoints(*run[index]) / static_cast<double>(run[index]->count) > 2 * usual) unsteady = index + 1;
  }
  for (NumberedSteps* steps : run.first(unsteady)) steps->is_steady = false;
}

// Where most training steps follow steps of another kind, as after acting in reinforcement learning, those are a part
// of the loop.
double interleaved_s(std::span<const NumberedSteps> steps) {
  std::map<const Stream*, double> since_training_s;
  double sum_s = 0;
  std::int64_t balance = 0;
  for (const NumberedSteps& some : steps) {
    if (some.kind != step_kind::kTrain) {
      if (const auto open = since_training_s.find(some.stream); open != since_training_s.end())
        open->second += without_checkpoints(some);
    } else if (const double between_s = std::exchange(since_training_s[some.stream], 0); some.is_steady) {
      sum_s += between_s;
      balance += between_s > 0 ? 1 : -1;
    }
  }
  return balance > 0 ? sum_s : 0;
}

void add_if_known(OptionalDouble& sum, OptionalDouble amount) {
  sum = sum && amount ? OptionalDouble(*sum + *amount) : std::nullopt;
}

std::optional<Roof> roof_of(const MonitoredSteps& steps, const Summary& summary, const MeasuredRoofs& roofs) {
  if (!steps.on_gpu) return roofs.cpu;
  const auto gpu = std::ranges::find_if(summary.gpus, &RecordedGpu::was_held);
  if (gpu == summary.gpus.end()) return std::nullopt;
  // MFU is customarily of the data sheet's peak.
  const auto measured = std::ranges::find(roofs.gpus, gpu->name, &Roof::device);
  const std::optional<Roof> sheet = data_sheet_roof(gpu->name);
  return sheet || measured == roofs.gpus.end() ? sheet : *measured;
}

std::string name_peak(const Roof& roof, std::string_view precision) {
  return fmt::format("the {} {} peak of {}", roof.is_measured ? "measured" : "data sheet's", precision, roof.device);
}

// A profile knows the FLOPs of any model's steady steps. Each operator is set against the peak of its own type.
void add_profiled_mfu(const ProfileSummary& profile, const MeasuredRoofs& roofs, Throughput& throughput) {
  const std::optional<Roof> roof = roof_for(profile, roofs);
  const StepKind kind = profile.main_kind();
  double seconds = 0;
  for (const StepUse& step : profile.steps) seconds += step.kind == kind && step.is_traced ? to_seconds(step.wall) : 0;
  if (!roof || seconds <= 0 || kStepKindNames.at(static_cast<std::size_t>(kind)) != throughput.kind) return;
  double at_peak_s = 0;
  for (const RooflinePoint& point : roofline_under(*roof, profile).operators)
    at_peak_s += point.flops / roof->peak(point.type);
  if (at_peak_s <= 0) return;
  throughput.mfu = at_peak_s / seconds;
  throughput.peak = name_peak(*roof, "arithmetic");
}

struct StepRow {
  std::optional<std::int64_t> rank;
  std::string name;
  std::optional<std::string_view> kind;
  double start_s = 0;
  double wall_s = 0;
  std::array<OptionalDouble, kPhases> phases;
  OptionalDouble kernel_s, exposed_communication_s, checkpoint_s, samples, tokens;
  std::int64_t count = 1;
  bool is_steady = true;
};

OptionalDouble mean_of(const MonitoredSteps& steps, OptionalDouble sum) {
  return sum ? OptionalDouble(*sum / static_cast<double>(steps.count)) : std::nullopt;
}

StepRow row_of(const NumberedSteps& steps) {
  constexpr std::array kPhaseOfPart{Phase::kDataLoading, Phase::kForward, Phase::kBackward, Phase::kOptimizer};
  StepRow row{.rank = steps.stream->writer().rank,
              .name = fmt::format("{}#{}", steps.kind, steps.first),
              .kind = steps.kind,
              .start_s = to_seconds(steps.start),
              .wall_s = mean_wall(steps),
              .checkpoint_s = mean_of(steps, steps.parts_s.back()),
              .samples = mean_of(steps, steps.samples),
              .tokens = mean_of(steps, steps.tokens),
              .count = steps.count,
              .is_steady = steps.is_steady};
  double other_s = row.wall_s - row.checkpoint_s.value_or(0);
  for (std::size_t part = 0; part < kPhaseOfPart.size(); ++part)
    other_s -=
        (row.phases[static_cast<std::size_t>(kPhaseOfPart[part])] = mean_of(steps, steps.parts_s[part])).value_or(0);
  row.phases[static_cast<std::size_t>(Phase::kOther)] = std::max(other_s, 0.0);
  return row;
}

StepRow row_of(const StepUse& step, bool has_devices) {
  StepRow row{.rank = step.rank,
              .name = step.name,
              .kind = unless_empty(kStepKindNames.at(static_cast<std::size_t>(step.kind))),
              .start_s = to_seconds(step.start),
              .wall_s = to_seconds(step.wall),
              .kernel_s = known_if(has_devices && step.is_traced, to_seconds(step.kernel.value_or(0))),
              .exposed_communication_s = to_seconds(step.communication),
              .is_steady = step.kind != StepKind::kWarmUp};
  for (std::size_t phase = 0; phase < kPhases; ++phase) row.phases[phase] = to_seconds(step.phases[phase]);
  return row;
}

// A profiled step takes the size of its batch from the timed step that ended in its second half, or just after it.
void add_batch_sizes(std::span<const NumberedSteps> timed, std::span<StepRow> profiled) {
  std::map<std::pair<std::optional<std::int64_t>, double>, const NumberedSteps*> by_end;
  for (const NumberedSteps& steps : timed) by_end[{steps.stream->writer().rank, to_seconds(steps.end)}] = &steps;
  for (StepRow& row : profiled) {
    const auto found = by_end.lower_bound({row.rank, row.start_s + (row.wall_s / 2)});
    if (found == by_end.end() || found->first.first != row.rank ||
        to_seconds(found->second->start) > row.start_s + (row.wall_s / 2))
      continue;
    row.samples = mean_of(*found->second, found->second->samples);
    row.tokens = mean_of(*found->second, found->second->tokens);
  }
}

}  // namespace

std::vector<NumberedSteps> number_steps(const Recording& recording, const Window& window) {
  std::vector<NumberedSteps> all;
  for (const MonitoredSteps& steps : read_monitored_steps(recording, window)) all.push_back({steps});
  std::map<std::pair<const Stream*, std::string_view>, std::int64_t> counts;
  std::map<std::string_view, std::vector<NumberedSteps*>> runs;
  const auto end_runs = [&] {
    for (const auto& [kind, run] : std::exchange(runs, {})) mark_warm_up(run);
  };
  for (const Stream* stream = nullptr; NumberedSteps& steps : all) {
    if (std::exchange(stream, steps.stream) != steps.stream || steps.begins_run) end_runs();
    steps.first = (counts[{steps.stream, steps.kind}] += steps.count) - steps.count;
    runs[steps.kind].push_back(&steps);
  }
  end_runs();
  return all;
}

std::string_view main_step_kind(std::span<const NumberedSteps> steps) {
  for (const std::string_view kind : {step_kind::kTrain, step_kind::kDecode, step_kind::kEval, step_kind::kPrefill}) {
    if (std::ranges::find(steps, kind, &NumberedSteps::kind) != steps.end()) return kind;
  }
  return "";
}

std::optional<Throughput> throughput_of(std::span<const NumberedSteps> steps, const Summary& summary,
                                        const ProfileSummary& profile, const MeasuredRoofs& roofs) {
  const std::string_view kind = main_step_kind(steps);
  MonitoredSteps sum{.count = 0, .samples = 0, .tokens = 0, .flops = 0};
  const NumberedSteps* last = nullptr;
  std::map<const Stream*, Interval> lives;
  for (const NumberedSteps& some : steps) {
    if (some.kind != kind || !some.is_steady) continue;
    last = &some;
    lives.try_emplace(some.stream, Interval{some.start}).first->second.to = some.end;
    sum.count += some.count;
    sum.wall_s += without_checkpoints(some);
    add_if_known(sum.samples, some.samples);
    add_if_known(sum.tokens, some.tokens);
    add_if_known(sum.flops, some.flops);
  }
  if (last == nullptr || sum.wall_s <= 0) return std::nullopt;
  sum.wall_s += interleaved_s(steps);
  std::vector<Interval> all_lives;
  double life_s = 0;
  for (const Interval& life : lives | std::views::values) {
    all_lives.push_back(life);
    life_s += to_seconds(life.to - life.from);
  }
  const double side_by_side = std::max(life_s / to_seconds(std::max<Nanos>(Intervals(all_lives).length(), 1)), 1.0);
  const auto rate = [&](OptionalDouble amount) {
    return amount ? OptionalDouble(*amount / sum.wall_s * side_by_side) : std::nullopt;
  };
  Throughput throughput{kind, static_cast<double>(sum.count) / sum.wall_s, rate(sum.samples), rate(sum.tokens)};
  const std::optional<Roof> roof = sum.flops ? roof_of(*last, summary, roofs) : std::nullopt;
  if (roof && roof->peaks.contains(std::string(last->precision))) {
    // A process has a GPU of its own, but shares the CPU.
    const double devices = last->on_gpu ? side_by_side : static_cast<double>(std::max<std::int64_t>(summary.hosts, 1));
    throughput.mfu = rate(sum.flops).value_or(0) / devices / roof->peak(last->precision);
    throughput.peak = name_peak(*roof, last->precision);
  } else {
    add_profiled_mfu(profile, roofs, throughput);
  }
  return throughput;
}

Table throughput_table(const Throughput& throughput) {
  return TableBuilder(std::span(&throughput, 1))
      .add("kind", &Throughput::kind)
      .add("steps_per_s", &Throughput::steps_per_s)
      .add("samples_per_s", &Throughput::samples_per_s)
      .add("tokens_per_s", &Throughput::tokens_per_s)
      .add("mfu", &Throughput::mfu)
      .build();
}

std::vector<NumberedSteps> unprofiled_steps(const Recording& recording, std::vector<NumberedSteps> steps,
                                            const ProfileSummary& profile) {
  if (profile.steps.empty()) return steps;
  std::multimap<std::pair<std::string_view, pid_t>, Window> profiled;
  for (const Stream* stream : profiled_streams(recording)) {
    const WriterInfo& writer = stream->writer();
    const Window window{recording.since_start(*stream, writer.monotonic_anchor),
                        recording.is_live(*stream) ? INT64_MAX : recording.since_start(*stream, stream->latest())};
    // A profile finds no steps in a model that only runs, as in `generate`.
    if (std::ranges::any_of(profile.steps,
                            [&](const StepUse& step) { return window.overlaps(step.start, step.start); }))
      profiled.emplace(std::pair<std::string_view, pid_t>(writer.process.host, writer.process.pid), window);
  }
  std::erase_if(steps, [&](const NumberedSteps& some) {
    const auto [first, last] =
        profiled.equal_range({some.stream->writer().process.host, some.stream->writer().process.pid});
    return std::any_of(first, last, [&](const auto& entry) { return entry.second.overlaps(some.end, some.end); });
  });
  return steps;
}

Table steps_table(const Recording& recording, const ProfileSummary& profile) {
  const std::vector<NumberedSteps> timed = number_steps(recording);
  std::vector<StepRow> rows;
  rows.reserve(profile.steps.size());
  for (const StepUse& step : profile.steps) rows.push_back(row_of(step, !profile.devices.empty()));
  add_batch_sizes(timed, rows);
  for (const NumberedSteps& steps : unprofiled_steps(recording, timed, profile)) rows.push_back(row_of(steps));
  std::ranges::stable_sort(rows, {}, [](const StepRow& row) { return std::pair(row.rank, row.start_s); });

  TableBuilder table(rows);
  table.add("rank", &StepRow::rank)
      .add("name", &StepRow::name)
      .add("kind", &StepRow::kind)
      .add("start_s", &StepRow::start_s)
      .add("wall_s", &StepRow::wall_s);
  for (std::size_t phase = 0; phase < kPhases; ++phase)
    table.add(fmt::format("{}_s", kPhaseKeys[phase]), [&](const StepRow& row) { return row.phases[phase]; });
  return table.add("kernel_s", &StepRow::kernel_s)
      .add("exposed_communication_s", &StepRow::exposed_communication_s)
      .add("checkpoint_s", &StepRow::checkpoint_s)
      .add("samples", &StepRow::samples)
      .add("tokens", &StepRow::tokens)
      .add("count", &StepRow::count)
      .add("steady", &StepRow::is_steady)
      .build();
}

}  // namespace laptime::inline analysis::inline steps
