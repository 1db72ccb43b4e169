#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>

#include "bindings/bindings.h"
#include "collect/python/step_hooks.h"

namespace laptime::inline bindings {

namespace {

// Calls `action` for the class now, and for each that derives from it later. It is native, since torch.compile would
// trace a Python function.
void for_each_subclass(const nb::type_object& base, const nb::callable& action) {
  const nb::module_ builtins = nb::module_::import_("builtins");
  const auto own = nb::cast<nb::object>(base.attr("__dict__").attr("get")("__init_subclass__"));
  static constexpr auto kInitialize = [](PyObject* state, PyObject* arguments, PyObject* keywords) -> PyObject* {
    try {
      const nb::handle derived = nb::handle(arguments)[0];
      const auto parts = nb::borrow<nb::tuple>(state);
      const nb::object inherited =
          parts[1].is_none()
              ? nb::object(
                    nb::handle(reinterpret_cast<PyObject*>(&PySuper_Type))(parts[0], derived).attr("__init_subclass__"))
              : parts[1].attr("__get__")(nb::none(), derived);
      if (!nb::steal(PyObject_Call(inherited.ptr(), nb::tuple().ptr(), keywords)).is_valid()) return nullptr;
      return parts[2](derived).release().ptr();
    } catch (nb::python_error& error) {
      error.restore();
      return nullptr;
    }
  };
  base.attr("__init_subclass__") = builtins.attr("classmethod")(
      nb::steal(native_function("__init_subclass__", kInitialize, nb::make_tuple(base, own, action).ptr())));
  action(base);
}

}  // namespace

void bind_steps(nb::module_& module) {
  module.def("for_each_subclass", for_each_subclass);
  module.def("time_torch", [](nb::handle parts) { time_torch(parts.ptr()); });
  module.def("time_module_calls", [](const nb::type_object& type) { time_module_calls(type.ptr()); });
  module.def("time_loading", [](const nb::type_object& type) { time_loading(type.ptr()); });
  module.def("time_tokens", [](const nb::type_object& type) { time_tokens(type.ptr()); });
  module.def("timed_backward",
             [](nb::handle function) { return nb::steal(timed_function(function.ptr(), StepPart::kBackward)); });
  module.def("timed_save",
             [](nb::handle function) { return nb::steal(timed_function(function.ptr(), StepPart::kCheckpoint)); });
  module.def("note_update", [](nb::handle optimizer) { note_update(optimizer.ptr()); });
  module.def("begin_step", begin_named_step);
  module.def("end_step", end_named_step, nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace laptime::inline bindings
