#include "analysis/profile/profile_tables.h"

#include <fmt/format.h>

#include <numeric>

#include "analysis/laps/lap_tables.h"
#include "base/units.h"

namespace laptime::inline analysis::inline profile {
namespace {

OptionalDouble seconds_if(bool is_known, Nanos time) { return known_if(is_known, to_seconds(time)); }

// A getter of a member in nanoseconds.
auto seconds(auto member) {
  return [member](const auto& row) { return to_seconds(std::invoke(member, row)); };
}

std::optional<std::string> layer_path(LayerId layer, const ProfileSummary& model) {
  return known_if(layer != 0, model.tree.path(layer));
}

std::string_view phase_key(const OperatorContext& context) {
  return kPhaseKeys.at(static_cast<std::size_t>(context.phase));
}

NamedCells tally_cells(const CountTallies& tallies, const ProfileSummary& model) {
  NamedCells cells;
  for (const std::string_view name : model.counter_names)
    cells.emplace_back(name, cells.size() < tallies.size() ? cell_of(tallies[cells.size()].amount()) : Cell());
  return cells;
}

// The columns that an operator shares with each of its shapes.
template <typename Row>
TableBuilder<Row>& add_figures(TableBuilder<Row>& table, OperatorFigures Row::* member, bool has_devices) {
  const auto add = [&](std::string_view name, const auto& get) {
    table.add(name, [&](const Row& row) { return get(row.*member); });
  };
  using Figures = const OperatorFigures&;
  const auto on_device = [&](Figures of) { return has_devices && (of.calls == 0 || of.traced_calls > 0); };
  add("calls", [](Figures of) { return known_if(of.calls > 0, of.calls); });
  add("self_s", [](Figures of) { return Cell::estimate(seconds_if(of.calls > 0, of.self), of.is_self_estimated); });
  add("total_s", [](Figures of) { return Cell::estimate(seconds_if(of.calls > 0, of.total), of.is_total_estimated); });
  add("device_calls", [&](Figures of) { return known_if(has_devices && of.calls > 0, of.traced_calls); });
  add("device_self_s", [&](Figures of) { return seconds_if(on_device(of), of.device); });
  add("device_total_s", [&](Figures of) { return seconds_if(on_device(of), of.device_total); });
  add("flops", [](Figures of) { return of.cost ? OptionalDouble(std::round(of.cost->flops)) : std::nullopt; });
  add("bytes", [](Figures of) { return of.cost ? OptionalDouble(std::round(of.cost->bytes)) : std::nullopt; });
  return table;
}

}  // namespace

Table functions_table(const CallSummary& calls) {
  using Row = const FunctionTimes&;
  return TableBuilder(calls.functions)
      .add("name", [](Row row) { return row.function->name; })
      .add("module", [](Row row) { return row.function->module; })
      .add("file", [](Row row) { return row.function->file; })
      .add("line", [](Row row) { return row.function->line; })
      .add("calls", &FunctionTimes::calls)
      .add("self_s", seconds(&FunctionTimes::self))
      .add("total_s", seconds(&FunctionTimes::total))
      .build();
}

Table layers_table(const ProfileSummary& model, const MemoryProfile& memory) {
  std::vector<LayerId> rows(std::max<std::size_t>(model.layers.size(), 1) - 1);
  std::iota(rows.begin(), rows.end(), 1);
  const bool has_devices = !model.devices.empty();
  const auto activation_bytes = [&](LayerId id) {
    const auto found = memory.layer_activations.find(model.tree.label(id));
    return memory.has_tensors ? Cell::estimate(found != memory.layer_activations.end() ? found->second : 0.0) : Cell();
  };
  return TableBuilder(rows)
      .add("name", [&](LayerId id) { return model.tree.path(id); })
      .add("type", [&](LayerId id) { return unless_empty(model.tree[id].type); })
      .add("model", [&](LayerId id) { return unless_empty(model.tree.model_of(id)); })
      .add("forward_s", [&](LayerId id) { return to_seconds(model.layers[id].forward); })
      .add("backward_s", [&](LayerId id) { return to_seconds(model.layers[id].backward); })
      .add("device_forward_s", [&](LayerId id) { return seconds_if(has_devices, model.layers[id].device_forward); })
      .add("device_backward_s", [&](LayerId id) { return seconds_if(has_devices, model.layers[id].device_backward); })
      .add("activation_bytes", activation_bytes)
      .add_group(kCountersGroup, [&](LayerId id) { return tally_cells(model.layers[id].counts, model); })
      .list_estimates()
      .build();
}

Table operators_table(const ProfileSummary& model) {
  using Row = const OperatorUse&;
  const bool has_devices = !model.devices.empty();
  const auto shapes = [&](Row row) {
    using Shape = decltype(row.by_inputs)::value_type;
    return add_figures(TableBuilder(row.by_inputs).add("inputs", &Shape::first), &Shape::second, has_devices).build();
  };
  return add_figures(TableBuilder(model.operators).add("name", &OperatorUse::name), &OperatorUse::figures, has_devices)
      .add_group(kCountersGroup, [&](Row row) { return tally_cells(row.figures.self_counts, model); })
      .add_group("total_counters", [&](Row row) { return tally_cells(row.figures.total_counts, model); })
      .add_nested("shapes", Nested::Shape::kRows, shapes)
      .list_estimates()
      .build();
}

Table kernels_table(const ProfileSummary& model) {
  using Row = const KernelUse&;
  static constexpr std::array kKinds{"kernel", "copy", "memset", "kernel"};
  const auto counters = [](Row row) {
    NamedCells cells;
    for (const auto& [name, value] : row.figures()) cells.emplace_back(name, Cell::estimate(value, row.took_turns()));
    return cells;
  };
  return TableBuilder(model.kernels)
      .add("name", &KernelUse::name)
      .add("kind", [](Row row) { return kKinds.at(static_cast<std::size_t>(row.kind)); })
      .add("operator", [&](Row row) { return unless_empty(model.texts[row.context.operator_name]); })
      .add("layer", [&](Row row) { return layer_path(row.context.layer, model); })
      .add("phase", [](Row row) { return phase_key(row.context); })
      .add("calls", &KernelUse::calls)
      .add("time_s", [](Row row) { return seconds_if(row.kind != WorkKind::kCountedKernel, row.time); })
      .add("bytes", [](Row row) { return OptionalDouble(row.bytes); })
      .add("collective", [](Row row) { return unless_empty(row.collective); })
      .add_group(kCountersGroup, counters)
      .list_estimates()
      .build();
}

Table devices_table(const ProfileSummary& model) {
  using Row = const DeviceUse&;
  const auto tensor_core_share = [](Row row) {
    return known_if(row.kernel > 0,
                    static_cast<double>(row.tensor_core) / static_cast<double>(std::max<Nanos>(row.kernel, 1)));
  };
  return TableBuilder(model.devices)
      .add("rank", &DeviceUse::rank)
      .add("index", &DeviceUse::index)
      .add("name", [](Row row) { return unless_empty(row.name); })
      .add("kernels", &DeviceUse::kernels)
      .add("kernel_s", seconds(&DeviceUse::kernel))
      .add("copies", &DeviceUse::copies)
      .add("copy_s", seconds(&DeviceUse::copy))
      .add("memset_s", seconds(&DeviceUse::memset))
      .add("busy_s", seconds(&DeviceUse::busy))
      .add("idle_s", seconds(&DeviceUse::idle))
      .add("idle_input_s", seconds(&DeviceUse::idle_input))
      .add("idle_host_s", seconds(&DeviceUse::idle_host))
      .add("idle_queued_s", seconds(&DeviceUse::idle_queued))
      .add("idle_unknown_s", seconds(&DeviceUse::idle_unknown))
      .add("launch_delay_s", seconds(&DeviceUse::launch_delay))
      .add("exposed_communication_s", seconds(&DeviceUse::exposed_communication))
      .add("overlapped_communication_s",
           [](Row row) { return to_seconds(row.communication - row.exposed_communication); })
      .add("tensor_core_share", tensor_core_share)
      .build();
}

Table hotspots_table(const ProfileSummary& model) {
  using Row = const std::pair<Hotspot, SampleCount>&;
  return TableBuilder(model.samples.hotspots)
      .add("symbol", [&](Row row) { return unless_empty(model.texts[row.first.symbol]); })
      .add("library", [&](Row row) { return unless_empty(model.texts[row.first.library]); })
      .add("operator", [&](Row row) { return unless_empty(model.texts[row.first.context.operator_name]); })
      .add("layer", [&](Row row) { return layer_path(row.first.context.layer, model); })
      .add("model", [&](Row row) { return unless_empty(model.tree.model_of(row.first.context.layer)); })
      .add("phase", [](Row row) { return phase_key(row.first.context); })
      .add("spin", [](Row row) { return row.first.state == SampleState::kSpin; })
      .add("samples", [](Row row) { return row.second.samples; })
      .add("time_s", [](Row row) { return to_seconds(row.second.time); })
      .build();
}

std::vector<RecordedNote> profiler_caveats(const ProfileSummary& model) {
  std::vector<RecordedNote> caveats;
  if (model.trace_end && !model.devices.empty()) {
    const auto traced = std::ranges::count(model.steps, true, &StepUse::is_traced);
    const std::string steps = model.steps.empty() ? ""
                                                  : fmt::format(", which holds {} of {}", format_count(traced),
                                                                count_of(std::ssize(model.steps), "step"));
    caveats.push_back(
        {"profiler",
         fmt::format("Kernels and all times on the devices are only of the stretch up to {} into the recording{}",
                     format_nanos(model.trace_end), steps),
         "profile a later stretch by itself to see its kernels"});
  }
  // A few belong to operators that were under way as the profile began or ended.
  if (model.unjoined_launches > model.joined_launches / 100 + 10) {
    const auto unjoined = static_cast<double>(model.unjoined_launches);
    caveats.push_back(
        {"profiler",
         fmt::format("{} of the launches were not matched with their operators, so their kernels have none",
                     format_percent(unjoined / (unjoined + static_cast<double>(model.joined_launches)))),
         "profile again, in case the clock was set meanwhile"});
  }
  return caveats;
}

}  // namespace laptime::inline analysis::inline profile
