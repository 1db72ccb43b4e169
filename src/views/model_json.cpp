#include "views/model_json.h"

#include <array>

#include "analysis/measures.h"

namespace laptime {
namespace {

constexpr auto kPhaseKeys =
    std::to_array<std::string_view>({"data_loading", "optimizer", "backward", "communication", "forward", "other"});

Json seconds_if(bool known, Nanos time) { return known ? Json(to_seconds(time)) : Json(); }
Json text_or_null(std::string_view text) { return text.empty() ? Json() : Json(text); }

void add_figures(Json& object, const OperatorFigures& figures, bool has_devices) {
  const bool on_host = figures.calls > 0;
  object.update({{"calls", on_host ? Json(figures.calls) : Json()},
                 {"self_s", seconds_if(on_host, figures.self)},
                 {"total_s", seconds_if(on_host, figures.total)},
                 {"device_self_s", seconds_if(has_devices, figures.device)},
                 {"device_total_s", seconds_if(has_devices, figures.device_total)},
                 {"flops", whole_or_null(figures.cost ? Figure(figures.cost->flops) : std::nullopt)},
                 {"bytes", whole_or_null(figures.cost ? Figure(figures.cost->bytes) : std::nullopt)}});
}

Json operator_json(const OperatorUse& use, bool has_devices) {
  Json object{{"name", use.name}};
  add_figures(object, use.figures, has_devices);
  object["shapes"] = Json::array();
  for (const auto& [inputs, figures] : use.by_inputs) {
    object["shapes"].push_back({{"inputs", inputs}});
    add_figures(object["shapes"].back(), figures, has_devices);
  }
  return object;
}

Json kernel_json(const KernelUse& kernel, const ModelSummary& model) {
  constexpr std::array kKinds{"kernel", "copy", "memset", "kernel"};
  Json counters = Json::object();
  for (const auto& [name, use] : kernel.counters)
    counters[name] = name.ends_with(".sum") ? use.sum : use.sum / static_cast<double>(use.readings);
  return {{"name", kernel.name},
          {"kind", kKinds.at(static_cast<std::size_t>(kernel.kind))},
          {"operator", text_or_null(model.texts[kernel.place.operator_name])},
          {"layer", text_or_null(model.tree.path(kernel.place.layer))},
          {"phase", kPhaseKeys.at(static_cast<std::size_t>(kernel.place.phase))},
          {"calls", kernel.calls},
          {"time_s", seconds_if(kernel.kind != WorkKind::kCountedKernel, kernel.time)},
          {"bytes", or_null(kernel.bytes)},
          {"collective", text_or_null(kernel.collective)},
          {"counters", counters}};
}

Json device_json(const DeviceUse& device) {
  const double share = static_cast<double>(device.tensor_core) / static_cast<double>(std::max<Nanos>(device.kernel, 1));
  return {{"rank", or_null(device.rank)},
          {"index", device.index},
          {"name", text_or_null(device.name)},
          {"kernels", device.kernels},
          {"kernel_s", to_seconds(device.kernel)},
          {"copies", device.copies},
          {"copy_s", to_seconds(device.copy)},
          {"memset_s", to_seconds(device.memset)},
          {"busy_s", to_seconds(device.busy)},
          {"idle_s", to_seconds(device.idle())},
          {"idle_input_s", to_seconds(device.idle_input)},
          {"idle_host_s", to_seconds(device.idle_host)},
          {"idle_queued_s", to_seconds(device.idle_queued)},
          {"idle_unknown_s", to_seconds(device.idle_unknown)},
          {"launch_delay_s", seconds_if(device.launch_delay.has_value(), device.launch_delay.value_or(0))},
          {"exposed_communication_s", to_seconds(device.exposed_communication)},
          {"overlapped_communication_s", to_seconds(device.communication - device.exposed_communication)},
          {"tensor_core_share", device.kernel > 0 ? Json(share) : Json()}};
}

Json step_json(const StepUse& step, bool has_devices) {
  Json object{{"rank", or_null(step.rank)},
              {"name", step.name},
              {"start_s", to_seconds(step.start)},
              {"wall_s", to_seconds(step.wall)}};
  for (std::size_t phase = 0; phase < kPhases; ++phase)
    object[std::string(kPhaseKeys[phase]) + "_s"] = to_seconds(step.phases[phase]);
  object["kernel_s"] = seconds_if(has_devices, step.kernel.value_or(0));
  return object;
}

}  // namespace

void add_model(Json& report, const ModelSummary& model) {
  const bool has_devices = !model.devices.empty();
  for (LayerId layer = 1; layer < model.layers.size(); ++layer) {
    const LayerUse& use = model.layers[layer];
    report["layers"].push_back({{"name", model.tree.path(layer)},
                                {"forward_s", to_seconds(use.forward)},
                                {"backward_s", to_seconds(use.backward)},
                                {"device_forward_s", seconds_if(has_devices, use.device_forward)},
                                {"device_backward_s", seconds_if(has_devices, use.device_backward)}});
  }
  for (const OperatorUse& use : model.operators) report["operators"].push_back(operator_json(use, has_devices));
  for (const KernelUse& kernel : model.kernels) report["kernels"].push_back(kernel_json(kernel, model));
  for (const DeviceUse& device : model.devices) report["devices"].push_back(device_json(device));
  for (const StepUse& step : model.steps) report["steps"].push_back(step_json(step, has_devices));
}

}  // namespace laptime
