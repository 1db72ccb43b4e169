#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>

#include "bindings/bindings.h"
#include "collect/python/step_hooks.h"

namespace laptime::inline bindings {

void bind_steps(nb::module_& module) {
  module.def("time_torch", [](nb::handle parts) { time_torch(parts.ptr()); });
  module.def("time_module_calls", [](const nb::type_object& type) { time_module_calls(type.ptr()); });
  module.def("time_loading", [](const nb::type_object& type) { time_loading(type.ptr()); });
  module.def("time_tokens", [](const nb::type_object& type) { time_tokens(type.ptr()); });
  module.def("timed_backward",
             [](nb::handle function) { return nb::steal(timed_function(function.ptr(), StepPart::kBackward)); });
  module.def("timed_save",
             [](nb::handle function) { return nb::steal(timed_function(function.ptr(), StepPart::kCheckpoint)); });
  module.def("note_update", note_update);
  module.def("begin_step", begin_named_step);
  module.def("end_step", end_named_step, nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace laptime::inline bindings
