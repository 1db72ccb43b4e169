#include "views/model_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "base/text.h"
#include "base/units.h"
#include "views/calls_view.h"

namespace laptime {
namespace {

constexpr std::size_t kRowsShown = 16;
constexpr std::size_t kLongestName = 100;
constexpr auto kPhaseNames =
    std::to_array<std::string_view>({"data loading", "optimizer", "backward", "communication", "forward", "other"});
constexpr std::array kPhasesInTurn{Phase::kDataLoading, Phase::kForward,       Phase::kBackward,
                                   Phase::kOptimizer,   Phase::kCommunication, Phase::kOther};

std::string time_text(std::optional<Nanos> time) {
  return format_seconds(time ? Figure(to_seconds(*time)) : std::nullopt);
}

std::string share_text(Nanos part, Nanos whole) {
  return whole > 0 ? fmt::format("{:.0f}%", 100 * static_cast<double>(part) / static_cast<double>(whole))
                   : time_text({});
}

std::string rate_text(Figure amount, Nanos time) {
  if (!amount || time <= 0) return time_text({});
  const double rate = *amount / static_cast<double>(time);
  return rate >= 99.95 ? format_count(std::llround(rate)) : fmt::format("{:.3g}", rate);
}

std::string with_rank(std::optional<std::int64_t> rank, const std::string& label) {
  return printable(rank ? fmt::format("rank {}: {}", *rank, label) : label);
}

void note_left_out(ReportText& text, std::size_t rows) {
  if (rows > kRowsShown)
    text.footnotes.push_back(fmt::format("{} more rows are left out; --json has them all.", rows - kRowsShown));
}

ReportText devices_text(const std::vector<DeviceUse>& devices) {
  ReportText text{
      .heading = {"Devices"},
      .columns = {"device", "kernels", "busy", "idle", "for input", "for host", "launch delay", "Tensor Cores"},
      .footnotes = {"Idle time lies between a device's first and last work. Its shares are those in which the next "
                    "work was not yet launched.",
                    "Tensor Cores is a share of kernel time, estimated from the kernels' names."}};
  const bool communicates =
      std::ranges::any_of(devices, [](const DeviceUse& device) { return device.communication > 0; });
  if (communicates) text.columns.insert(text.columns.end(), {"collectives", "exposed"});
  for (const DeviceUse& device : std::span(devices).first(std::min(devices.size(), kRowsShown))) {
    const Nanos explained = device.idle_unknown == device.idle() ? 0 : device.idle();
    text.rows.push_back({with_rank(device.rank, fmt::format("gpu{} {}", device.index, device.name)),
                         format_count(device.kernels), time_text(device.busy), time_text(device.idle()),
                         share_text(device.idle_input, explained), share_text(device.idle_host, explained),
                         time_text(device.launch_delay),
                         (device.kernel > 0 ? "~" : "") + share_text(device.tensor_core, device.kernel)});
    if (communicates) {
      text.rows.back().insert(text.rows.back().end(), {time_text(device.communication),
                                                       share_text(device.exposed_communication, device.communication)});
    }
  }
  note_left_out(text, devices.size());
  return text;
}

ReportText steps_text(const std::vector<StepUse>& steps, bool has_devices) {
  ReportText text{.heading = {"Steps"}, .columns = {"step", "wall"}};
  for (const Phase phase : kPhasesInTurn) text.columns.emplace_back(kPhaseNames[static_cast<std::size_t>(phase)]);
  if (has_devices) text.columns.emplace_back("kernels");
  for (const StepUse& step : std::span(steps).first(std::min(steps.size(), kRowsShown))) {
    std::vector<std::string>& row =
        text.rows.emplace_back(std::vector{with_rank(step.rank, step.name), time_text(step.wall)});
    for (const Phase phase : kPhasesInTurn)
      row.push_back(share_text(step.phases[static_cast<std::size_t>(phase)], step.wall));
    if (has_devices) row.push_back(time_text(step.kernel.value_or(0)));
  }
  if (has_devices)
    text.footnotes.emplace_back("The shares are of the host's time; kernels are those that the step launched.");
  note_left_out(text, steps.size());
  return text;
}

ReportText operators_text(const std::vector<OperatorUse>& operators, bool has_devices) {
  ReportText text{.heading = {"Operators"},
                  .columns = {"operator", "calls", "host self", "host total", "GFLOP/s", "GB/s"}};
  if (has_devices) text.columns.insert(text.columns.begin() + 2, "device self");
  for (const auto& [name, figures, by_inputs] : std::span(operators).first(std::min(operators.size(), kRowsShown))) {
    const auto on_host = [&](Nanos time) { return time_text(figures.calls > 0 ? std::optional(time) : std::nullopt); };
    text.rows.push_back({printable(truncate_utf8(name, kLongestName)),
                         figures.calls > 0 ? format_count(figures.calls) : time_text({}), on_host(figures.self),
                         on_host(figures.total),
                         rate_text(figures.cost ? Figure(figures.cost->flops) : std::nullopt, figures.working_time()),
                         rate_text(figures.cost ? Figure(figures.cost->bytes) : std::nullopt, figures.working_time())});
    if (has_devices) text.rows.back().insert(text.rows.back().begin() + 2, time_text(figures.device));
    std::string& shapes = text.code.emplace_back();
    for (const auto& [inputs, part] : std::span(by_inputs).first(std::min<std::size_t>(by_inputs.size(), 5))) {
      shapes +=
          fmt::format("{}{} ×{}  {}", shapes.empty() ? "" : "\n", time_text(has_devices ? part.device : part.self),
                      part.calls, printable(truncate_utf8(inputs, 2 * kLongestName)));
    }
  }
  note_left_out(text, operators.size());
  return text;
}

// A call summary whose functions are phases, layers, operators and kernels, so that the view of calls can draw it.
class LayerCalls {
 public:
  explicit LayerCalls(const ModelSummary& model) : model_(&model) {
    for (std::uint32_t group = 0; group < kThreadGroups; ++group) summary_.tree.push_back({.parent = group});
    for (const auto& [place, use] : model.host_places)
      add(node_of(place), use.calls, model.devices.empty() ? use.self : 0);
    for (const KernelUse& kernel : model.kernels)
      add(child(node_of(kernel.place), kernel.name, "kernel"), kernel.calls, kernel.time);
    summary_.all_functions = &functions_;
    for (std::size_t place = 0; place < functions_.size(); ++place) times_[place].function = &functions_[place];
    summary_.functions = times_;
    std::ranges::stable_sort(summary_.functions, std::greater(), &FunctionTimes::self);
  }

  const CallSummary& summary() const { return summary_; }

 private:
  // `identity` tells apart layers of the same name.
  std::uint32_t child(std::uint32_t parent, std::string_view name, std::string_view kind, LayerId identity = 0) {
    const auto [function, is_new] =
        places_.try_emplace({name, kind, identity}, static_cast<std::uint32_t>(functions_.size()));
    if (is_new) {
      functions_.push_back({.name = name.starts_with("void ") ? name.substr(5) : name, .module = kind});
      times_.emplace_back();
    }
    const auto [node, is_new_node] =
        nodes_.try_emplace({parent, function->second}, static_cast<std::uint32_t>(summary_.tree.size()));
    if (is_new_node) summary_.tree.push_back({parent, function->second});
    return node->second;
  }

  std::uint32_t node_of(const Place& place) {
    std::vector<LayerId> inner_first;
    for (LayerId layer = place.layer; layer != 0; layer = model_->tree.layers()[layer].parent)
      inner_first.push_back(layer);
    std::uint32_t node = child(0, kPhaseNames[static_cast<std::size_t>(place.phase)], "phase");
    for (const LayerId layer : inner_first | std::views::reverse)
      node = child(node, model_->tree.layers()[layer].name, "layer", layer);
    return place.operator_name != 0 ? child(node, model_->texts[place.operator_name], "operator") : node;
  }

  void add(std::uint32_t node, std::int64_t calls, Nanos time) {
    std::vector<CallNode>& tree = summary_.tree;
    tree[node].calls += calls;
    times_[tree[node].function].calls += calls;
    times_[tree[node].function].self += time;
    for (; node != 0; node = tree[node].parent) {
      tree[node].total += time;
      times_[tree[node].function].total += time;
    }
    tree[0].total += time;
  }

  const ModelSummary* model_;
  CallSummary summary_;
  std::vector<Function> functions_;
  std::vector<FunctionTimes> times_;
  std::map<std::tuple<std::string_view, std::string_view, LayerId>, std::uint32_t> places_;
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::uint32_t> nodes_;
};

}  // namespace

std::vector<ReportText> model_tables(const ModelSummary& model) {
  std::vector<ReportText> tables;
  const bool has_devices = !model.devices.empty();
  if (has_devices) tables.push_back(devices_text(model.devices));
  if (!model.steps.empty()) tables.push_back(steps_text(model.steps, has_devices));
  if (!model.operators.empty()) tables.push_back(operators_text(model.operators, has_devices));
  return tables;
}

LayerView layer_view(const ModelSummary& model) {
  const LayerCalls calls(model);
  LayerView view{calls_text(calls.summary(), kRowsShown), calls_json(calls.summary(), CallsOf::kLayers)};
  view.text.heading = {model.devices.empty() ? "Time on the host" : "Time on the devices"};
  view.text.columns.front() = "name";
  return view;
}

}  // namespace laptime
