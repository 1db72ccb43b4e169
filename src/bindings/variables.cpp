// `%laptime variables`, and the account of a failed allocation. laptime/_variables describes the arguments.
#include <malloc.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <sys/resource.h>

#include <bit>

#include "base/file.h"
#include "base/kernel_count.h"
#include "bindings/bindings.h"
#include "bindings/convert.h"
#include "collect/python/name_origins.h"
#include "collect/python/object_graph.h"
#include "report/out_of_memory_view.h"
#include "report/variables_view.h"
#include "tools/bench/host_load.h"

namespace laptime::inline bindings {
namespace {

template <typename Type>
void take_field(nb::handle object, const char* name, Type& value) {
  if constexpr (std::is_same_v<Type, std::string>)
    value = from_python_text(nb::borrow<nb::str>(nb::getattr(object, name)));
  else
    value = nb::cast<Type>(object.attr(name));
}

Census take_census(const nb::list& holders, const nb::list& groups, const nb::list& stops, nb::handle kind_of) {
  Census census;
  WalkRequest request{.kind_of = kind_of.ptr()};
  for (const nb::handle given : holders) {
    Holder& holder = census.holders.emplace_back();
    holder.kind = static_cast<Holder::Kind>(nb::cast<int>(nb::int_(given.attr("kind"))));
    take_field(given, "name", holder.name);
    take_field(given, "type", holder.type);
    take_field(given, "shape", holder.shape);
    take_field(given, "cell", holder.cell);
    request.roots.emplace_back();
    for (const nb::handle root : given.attr("roots")) request.roots.back().push_back(root.ptr());
  }
  for (const nb::handle group : groups)
    census.groups.push_back({nb::cast<std::string>(group[0]), nb::cast<std::string>(group[1])});
  for (const nb::handle stop : stops) request.stops.push_back(stop.ptr());
  if (!walk_objects(request, census)) throw nb::python_error();
  return census;
}

std::optional<std::int64_t> own_status_bytes(std::string_view key) {
  return keyed_kibibytes(read_text("/proc/self/status").value_or(""), key);
}

// Under the tightest of the limits.
DeviceRoom room_on_host(const Census& census) {
  // Tensors count whole, although their pages may be untouched so far.
  double used = static_cast<double>(own_status_bytes("VmRSS:").value_or(0));
  const double resident = used;
  for (const Holding& holding : census.holdings) used += static_cast<double>(holding.bytes.untouched);
  const auto free = static_cast<double>(bench::memory_room(SystemRoot()).value_or(INT64_MAX));
  DeviceRoom room{std::string(kHostDevice), used, resident + free};
  for (const auto& [resource, key] : {std::pair(RLIMIT_AS, "VmSize:"), std::pair(RLIMIT_DATA, "VmData:")}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) continue;
    const DeviceRoom limited{room.device, static_cast<double>(own_status_bytes(key).value_or(0)),
                             static_cast<double>(limit.rlim_cur)};
    if (limited.capacity_bytes - limited.used_bytes < room.capacity_bytes - room.used_bytes) room = limited;
  }
#if __GLIBC_PREREQ(2, 33)
  room.free_heap_bytes = static_cast<double>(mallinfo2().fordblks);
#else
  room.free_heap_bytes = static_cast<unsigned>(mallinfo().fordblks);
#endif
  return room;
}

ModelShape model_shape_of(nb::handle step) {
  ModelShape model;
  for (const nb::handle given : step.attr("modules")) {
    ModuleFacts& module = model.modules.emplace_back();
    take_field(given, "name", module.name);
    take_field(given, "classes", module.classes);
    take_field(given, "weights", module.weights);
    take_field(given, "stride", module.stride);
    take_field(given, "positions", module.positions);
    take_field(given, "dropout", module.dropout);
    take_field(given, "heads", module.heads);
    take_field(given, "is_trained", module.is_trained);
    take_field(given, "is_finished", module.is_finished);
  }
  take_field(step, "input", model.input);
  take_field(step, "takes_tokens", model.takes_tokens);
  take_field(step, "element_bytes", model.element_bytes);
  take_field(step, "has_eager_attention", model.has_eager_attention);
  take_field(step, "is_generating", model.is_generating);
  return model;
}

FailedStep failed_step_of(nb::handle given) {
  FailedStep step{model_shape_of(given)};
  take_field(given, "why_unknown", step.why_unknown);
  take_field(given, "is_training", step.is_training);
  take_field(given, "is_checkpointed", step.is_checkpointed);
  take_field(given, "hides_activations", step.hides_activations);
  take_field(given, "trained_bytes", step.trained_bytes);
  take_field(given, "largest_parameter_bytes", step.largest_parameter_bytes);
  take_field(given, "missing_gradient_bytes", step.missing_gradient_bytes);
  take_field(given, "cache_values", step.cache_values);
  for (const nb::handle facts : given.attr("optimizers")) {
    OptimizerFacts& optimizer = step.optimizers.emplace_back();
    take_field(facts, "classes", optimizer.classes);
    take_field(facts, "options", optimizer.options);
    take_field(facts, "stateless_bytes", optimizer.stateless_bytes);
  }
  return step;
}

nb::object explain_failure(const Census& census, const AllocationFailure& failure, nb::handle given, nb::handle gpu) {
  FailedStep step = failed_step_of(given);
  step.model.on_gpu = failure.on_gpu;
  if (gpu.is_none()) return to_document(out_of_memory_sections(census, step, room_on_host(census), failure));
  const auto bytes = [&](const char* name) { return nb::cast<double>(gpu.attr(name)); };
  const DeviceRoom room{nb::cast<std::string>(gpu.attr("device")), bytes("allocated"),
                        std::min(bytes("reserved") + bytes("free"), bytes("total") * bytes("fraction")),
                        bytes("reserved") - bytes("allocated")};
  return to_document(out_of_memory_sections(census, step, room, failure));
}

// Its address and size, through the slot of that base, and so past a subclass's `__buffer__`.
nb::tuple buffer_of(nb::handle object, const nb::type_object& base) {
  auto* type = reinterpret_cast<PyTypeObject*>(base.ptr());
  const PyBufferProcs* slots = type->tp_as_buffer;
  if (PyObject_TypeCheck(object.ptr(), type) == 0 || slots == nullptr || slots->bf_getbuffer == nullptr)
    throw nb::type_error("it has no buffer");
  Py_buffer view{};
  if (slots->bf_getbuffer(object.ptr(), &view, PyBUF_FULL_RO) != 0) throw nb::python_error();
  const auto start = std::bit_cast<std::uintptr_t>(view.buf);
  const Py_ssize_t size = view.len;
  if (slots->bf_releasebuffer != nullptr) slots->bf_releasebuffer(object.ptr(), &view);
  Py_XDECREF(view.obj);
  return nb::make_tuple(start, size);
}

}  // namespace

void bind_variables(nb::module_& module) {
  nb::class_<NameOrigins>(module, "NameOrigins")
      .def(nb::init<>())
      .def(
          "note",
          [](NameOrigins& self, const nb::dict& names, std::optional<std::int64_t> cell) {
            self.note(names.ptr(), cell);
          },
          nb::arg(), nb::arg().none())
      .def("cells", &NameOrigins::cells);
  nb::class_<AllocationFailure>(module, "AllocationFailure")
      .def_ro("on_gpu", &AllocationFailure::on_gpu)
      .def_ro("gpu", &AllocationFailure::gpu);
  nb::class_<Census>(module, "Census")
      .def("json", [](const Census& self) { return to_python_text(variables_json(self, own_status_bytes("VmRSS:"))); })
      .def("document",
           [](const Census& self) { return to_document(variables_sections(self, own_status_bytes("VmRSS:"))); })
      .def("explain", explain_failure, nb::arg(), nb::arg(), nb::arg().none());
  module.def("take_census", take_census);
  module.def("buffer_of", buffer_of);
  module.def("parse_allocation_failure",
             [](const nb::str& message) { return parse_allocation_failure(from_python_text(message)); });
  // Past any `__dict__` or `__getattribute__` of its class.
  module.def(
      "attributes_of",
      [](nb::handle object) {
        PyObject* attributes = PyObject_GenericGetDict(object.ptr(), nullptr);
        if (attributes != nullptr) return nb::steal(attributes);
        PyErr_Clear();
        return nb::object(nb::dict());
      },
      nb::arg().none());
}

}  // namespace laptime::inline bindings
