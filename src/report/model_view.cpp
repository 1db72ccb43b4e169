#include "report/model_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>

#include "analysis/profile/profile_tables.h"
#include "base/text.h"
#include "base/units.h"
#include "report/calls_view.h"
#include "report/counts_view.h"
#include "table/table_builder.h"

namespace laptime::inline report {
namespace {

constexpr std::size_t kRowsShown = 16;
constexpr std::size_t kLongestName = 100;
constexpr std::array kPhasesInTurn{Phase::kDataLoading, Phase::kForward,       Phase::kBackward,
                                   Phase::kOptimizer,   Phase::kCommunication, Phase::kOther};

OptionalDouble ratio(OptionalDouble part, Nanos whole) {
  return part && whole > 0 ? OptionalDouble(*part / static_cast<double>(whole)) : std::nullopt;
}

std::string_view without_void(std::string_view kernel) { return kernel.substr(kernel.starts_with("void ") ? 5 : 0); }

std::string with_rank(std::optional<std::int64_t> rank, const std::string& label) {
  return printable(rank ? fmt::format("rank {}: {}", *rank, label) : label);
}

Section devices_section(const ProfileSummary& model) {
  using enum Unit;
  Section text{.heading = {"Devices"},
               .table = {"device",
                         {"kernels", kCount},
                         {"busy", kSeconds},
                         {"idle", kSeconds},
                         {"for input", kShare},
                         {"for host", kShare},
                         {"launch delay", kSeconds},
                         {"Tensor Cores", kShare},
                         {"collectives", kSeconds},
                         {"exposed", kShare}}};
  for (const DeviceUse& device : model.devices | std::views::take(kRowsShown)) {
    const Nanos explained = device.idle_unknown == device.idle() ? 0 : device.idle();
    text.table.add_row({with_rank(device.rank, fmt::format("gpu{} {}", device.index, device.name)), device.kernels,
                        to_seconds(device.busy), to_seconds(device.idle()), ratio(device.idle_input, explained),
                        ratio(device.idle_host, explained), ratio(device.launch_delay, kSecond),
                        Cell::estimate(ratio(device.tensor_core, device.kernel)), to_seconds(device.communication),
                        ratio(device.exposed_communication, device.communication)});
  }
  if (std::ranges::none_of(model.devices, [](const DeviceUse& device) { return device.communication > 0; })) {
    text.table.erase("collectives");
    text.table.erase("exposed");
  }
  text.footnote(
      "Idle time lies between a device's first and last work. Its shares are those in which the next work was not yet "
      "launched.");
  text.footnote("Tensor Cores is a share of kernel time, estimated from the kernels' names.");
  text.note_left_out(model.devices.size() - text.table.rows());
  for (const RecordedNote& caveat : profiler_caveats(model))
    text.footnote(fmt::format("{}; {}.", caveat.detail, caveat.remedy));
  return text;
}

// Nothing if there is no step of that kind.
std::optional<StepUse> mean_of(const std::vector<StepUse>& steps, StepKind kind) {
  const auto count = std::ranges::count(steps, kind, &StepUse::kind);
  if (count == 0) return std::nullopt;
  if (count == 1) return *std::ranges::find(steps, kind, &StepUse::kind);
  StepUse mean{.name = fmt::format("mean of {}", count_of(count, "step")), .kind = kind, .kernel = 0};
  const auto traced =
      std::ranges::count_if(steps, [&](const StepUse& step) { return step.kind == kind && step.is_traced; });
  mean.is_traced = traced > 0;
  for (const StepUse& step : steps) {
    if (step.kind != kind) continue;
    mean.wall += step.wall / count;
    if (step.is_traced) mean.kernel = mean.kernel.value_or(0) + step.kernel.value_or(0) / traced;
    for (std::size_t phase = 0; phase < kPhases; ++phase) mean.phases[phase] += step.phases[phase] / count;
  }
  return mean;
}

// All of them if they are few, and else the mean of each kind.
std::vector<StepUse> steps_to_show(const std::vector<StepUse>& steps) {
  if (steps.size() <= kRowsShown) return steps;
  std::vector<StepUse> means;
  for (const StepKind kind : {StepKind::kWarmUp, StepKind::kTrain, StepKind::kEval, StepKind::kUnknown}) {
    if (std::optional<StepUse> mean = mean_of(steps, kind)) means.push_back(std::move(*mean));
  }
  return means;
}

Section steps_section(const std::vector<StepUse>& steps, bool has_devices) {
  Section text{.heading = {"Steps"}, .table = {"step", "kind", {"wall", Unit::kSeconds}}};
  for (const Phase phase : kPhasesInTurn)
    text.table.columns.emplace_back(std::string(kPhaseNames[static_cast<std::size_t>(phase)]), Unit::kShare);
  if (has_devices) text.table.columns.emplace_back("kernels", Unit::kSeconds);
  for (const StepUse& step : steps_to_show(steps)) {
    std::vector<Cell> row{with_rank(step.rank, step.name),
                          unless_empty(kStepKindNames.at(static_cast<std::size_t>(step.kind))), to_seconds(step.wall)};
    for (const Phase phase : kPhasesInTurn)
      row.emplace_back(ratio(step.phases[static_cast<std::size_t>(phase)], step.wall));
    row.emplace_back(known_if(step.is_traced, to_seconds(step.kernel.value_or(0))));
    text.table.add_row(row);
  }
  if (has_devices) text.footnote("The shares are of the host's time; kernels are those that the step launched.");
  return text;
}

// A graph's replay launches many kernels from one operator or from none, so the operators alone can hide all the time.
Section largest_kernels_section(const ProfileSummary& model) {
  constexpr std::size_t kKernelsShown = 10;
  constexpr std::size_t kLongestKernel = 60;
  std::map<std::string_view, std::size_t> indices;
  std::vector<KernelUse> kernels;  // each with the place of most of its time
  Nanos all = 0;
  Nanos without_operator = 0;
  for (const KernelUse& kernel : model.kernels) {
    if (kernel.kind != WorkKind::kKernel) continue;
    const auto [index, is_new] = indices.try_emplace(kernel.name, kernels.size());
    if (is_new) kernels.push_back({kernel.context, kernel.name});
    kernels[index->second].calls += kernel.calls;
    kernels[index->second].time += kernel.time;
    all += kernel.time;
    without_operator += kernel.context.operator_name == 0 ? kernel.time : 0;
  }
  std::ranges::stable_sort(kernels, std::greater(), &KernelUse::time);
  Section text{
      .heading = {"Kernels"},
      .table = {"kernel", {"calls", Unit::kCount}, {"time", Unit::kSeconds}, {"share", Unit::kShare}, "operator"}};
  for (const KernelUse& kernel : kernels | std::views::take(kKernelsShown)) {
    const std::string_view op = model.texts[kernel.context.operator_name];
    text.table.add_row({clipped(without_void(kernel.name), kLongestKernel), kernel.calls, to_seconds(kernel.time),
                        ratio(kernel.time, all), known_if(!op.empty(), clipped(op, kLongestKernel))});
    text.code.push_back(kernel.name.size() > kLongestKernel ? clipped(kernel.name, 4 * kLongestName) : "");
  }
  text.note_left_out(kernels.size() - text.table.rows());
  if (without_operator > all / 20) {
    text.footnote(
        fmt::format("Kernels with {} of the time have no operator, as when a graph is replayed, and are in no row of "
                    "the operators or layers.",
                    format_percent(ratio(without_operator, all))));
  }
  return text;
}

Section operators_section(const ProfileSummary& model, bool has_devices) {
  std::vector<OperatorUse> operators = model.operators;
  // A convolution has the FLOPs, and an operator inside it the time.
  std::ranges::stable_sort(operators, std::greater(), [](const OperatorUse& use) {
    const OperatorFigures& figures = use.figures;
    return figures.cost ? std::pair(figures.device_total, figures.total) : std::pair(figures.device, figures.self);
  });
  Section text{.heading = {"Operators"},
               .table = {"operator",
                         {"calls", Unit::kCount},
                         {"device self", Unit::kSeconds},
                         {"host self", Unit::kSeconds},
                         {"host total", Unit::kSeconds},
                         {"GFLOP/s", Unit::kNumber},
                         {"GB/s", Unit::kNumber}}};
  for (const auto& [name, figures, by_inputs] : std::span(operators).first(std::min(operators.size(), kRowsShown))) {
    const bool on_host = figures.calls > 0;
    const std::optional<OperatorCost> cost = figures.working_cost();
    const auto rate = [&, &of = figures](double OperatorCost::* amount) {
      return Cell::estimate(ratio(cost ? OptionalDouble((*cost).*amount) : std::nullopt, of.working_time()),
                            of.is_total_estimated && of.device_total == 0);
    };
    text.table.add_row({clipped(name, kLongestName), known_if(on_host, figures.calls), to_seconds(figures.device),
                        Cell::estimate(known_if(on_host, to_seconds(figures.self)), figures.is_self_estimated),
                        Cell::estimate(known_if(on_host, to_seconds(figures.total)), figures.is_total_estimated),
                        rate(&OperatorCost::flops), rate(&OperatorCost::bytes)});
    std::string& shapes = text.code.emplace_back();
    for (const auto& [inputs, part] : std::span(by_inputs).first(std::min<std::size_t>(by_inputs.size(), 5))) {
      shapes +=
          fmt::format("{}{} ×{}  {}", shapes.empty() ? "" : "\n", format_nanos(has_devices ? part.device : part.self),
                      part.calls, clipped(inputs, 2 * kLongestName));
    }
  }
  if (!has_devices) text.table.erase("device self");
  text.note_left_out(operators.size() - text.table.rows());
  if (model.estimated_calls > 0) {
    text.footnote(
        fmt::format("All calls are counted. {} of them, inside operators of under 0.1 ms, have estimated times.",
                    format_count(model.estimated_calls)));
  }
  return text;
}

std::string layer_name(const CallFrame& layer) {
  const bool has_both = !layer.name.empty() && !layer.type.empty();
  return has_both ? fmt::format("{} ({})", layer.name, layer.type) : fmt::format("{}{}", layer.name, layer.type);
}

// The heaviest, as an indented tree. None is heavier than its parent, so they hang together.
Table heaviest_layers(const ProfileSummary& model) {
  const LayerTree& layers = model.tree;
  const auto times_of = [&](LayerId id) {
    const LayerUse& use = model.layers[id];
    return model.devices.empty() ? std::pair(use.forward, use.backward)
                                 : std::pair(use.device_forward, use.device_backward);
  };
  std::vector<LayerId> heaviest(layers.size() - 1);
  std::iota(heaviest.begin(), heaviest.end(), 1);
  std::ranges::stable_sort(heaviest, std::greater(),
                           [&](LayerId id) { return times_of(id).first + times_of(id).second; });
  Table table{"layer", {"forward", Unit::kSeconds}, {"backward", Unit::kSeconds}};
  std::map<std::vector<LayerId>, LayerId> by_path;
  for (const LayerId id : heaviest | std::views::take(kRowsShown)) by_path[layers.path_to(id)] = id;
  for (const auto& [path, id] : by_path) {
    table.add_row({std::string(2 * path.size() - 2, ' ') + clipped(layer_name(layers[id]), kLongestName),
                   to_seconds(times_of(id).first), to_seconds(times_of(id).second)});
  }
  // As a row, since a page shows its whole tree in this table's place.
  if (heaviest.size() > kRowsShown) table.add_row({fmt::format("and {} lighter layers", heaviest.size() - kRowsShown)});
  return table.rows() > 0 ? table : Table();
}

class LayerCalls {
 public:
  explicit LayerCalls(const ProfileSummary& model) : model_(&model) {
    std::map<OperatorContext, std::map<std::string, Nanos>> native;
    for (const auto& [hotspot, count] : model.samples.hotspots) {
      if (hotspot.context.operator_name != 0 && hotspot.state != SampleState::kSpin && model.devices.empty())
        native[hotspot.context][label_of(hotspot, model.texts)] += count.time;
    }
    for (const auto& [context, use] : model.host_contexts) {
      const std::uint32_t node = node_of(context);
      tree_.add(node, use.calls, model.devices.empty() ? use.self - share_out(node, use.self, native[context]) : 0);
    }
    for (const KernelUse& kernel : model.kernels) {
      tree_.add(tree_.child(node_of(kernel.context), {without_void(kernel.name), FrameKind::kKernel}), kernel.calls,
                kernel.time);
    }
  }

  CallSummary finish() && { return summarize_tree(std::move(tree_)); }

 private:
  std::uint32_t node_of(const OperatorContext& context) {
    NodeId node = tree_.child(0, {kPhaseNames[static_cast<std::size_t>(context.phase)], FrameKind::kPhase});
    for (const LayerId id : model_->tree.path_to(context.layer))
      node = tree_.child(node, {.name = layer_name(model_->tree[id]), .kind = FrameKind::kLayer, .identity = id});
    if (context.operator_name == 0) return node;
    return tree_.child(node, {model_->texts[context.operator_name], FrameKind::kOperator});
  }

  // Returns what it has given away.
  Nanos share_out(std::uint32_t node, Nanos time, const std::map<std::string, Nanos>& kernels) {
    Nanos sampled = 0;
    for (const auto& [name, part] : kernels) sampled += part;
    // One sample says too little about a long operator.
    const Nanos whole = std::min(time, 2 * sampled);
    Nanos given = 0;
    for (Nanos so_far = 0; const auto& [name, part] : kernels) {
      so_far += part;
      const double reached = static_cast<double>(so_far) / static_cast<double>(std::max<Nanos>(sampled, 1));
      const Nanos share = static_cast<Nanos>(static_cast<double>(whole) * reached) - given;
      tree_.add(tree_.child(node, {name, FrameKind::kNative}), 0, share);
      given += share;
    }
    return given;
  }

  const ProfileSummary* model_;
  CallTree tree_{kThreadGroups};
};

}  // namespace

Document model_sections(const ProfileSummary& model) {
  const bool has_devices = !model.devices.empty();
  Document document;
  append(document, {devices_section(model), steps_section(model.steps, has_devices), largest_kernels_section(model),
                    operators_section(model, has_devices)});
  append(document, model_count_sections(model));
  return document;
}

Section layers_section(const ProfileSummary& model) {
  Section section{.heading = {model.devices.empty() ? "Elapsed time by layer" : "Time on the devices"},
                  .table = heaviest_layers(model),
                  .tree = tree_of(LayerCalls(model).finish(), CallsOf::kLayers)};
  if (model.devices.empty() && model.samples.samples > 0)
    section.footnote(
        "Operators are timed. Samples share that time out among their native kernels, without the threads' spin, and "
        "give the layers' time between operators.");
  if (model.main_kind() == StepKind::kTrain && std::ranges::count(model.steps, StepKind::kEval, &StepUse::kind) > 0)
    section.footnote("Forward times are of training and evaluation together; the steps tell them apart.");
  if (model.has_compiled_code) section.footnote(fmt::format("{}.", kCompiledLayersAreLost));
  return section;
}

}  // namespace laptime::inline report
