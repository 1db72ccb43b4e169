#include "collect/python/model_facts.h"

#include <algorithm>

#include "collect/python/describe.h"

namespace laptime::inline collect::inline python {
namespace {

constexpr std::size_t kMostModels = 1024;

bool is_true(const Owned<>& value) { return value.get() == Py_True; }

std::string_view precision_named(PyObject* name) {
  constexpr auto kPrecisions = std::to_array<std::string_view>({"fp64", "fp32", "tf32", "bf16", "fp16"});
  const auto* found = std::ranges::find(kPrecisions, text_of(name));
  return found != kPrecisions.end() ? *found : "";
}

bool has_items(PyObject* module, const char* name) {
  PyObject* items = own_attribute(module, name);
  return items != nullptr && (!PyDict_Check(items) || PyDict_Size(items) > 0);
}

}  // namespace

ModelFacts::Model& ModelFacts::model_of(PyObject* module) {
  if (const auto known = models_.find(module); known != models_.end() && known->second.alive &&
                                               Owned<>(PyObject_CallNoArgs(known->second.alive.get())).get() == module)
    return known->second;
  Model model{Owned<>(PyWeakref_NewRef(module, nullptr))};
  // Inside a compiled function, torch.compile would take the Python that describes it for the program's.
  const Owned<> set_frame_hook = part("set_frame_hook");
  const Owned<> hook(PyObject_CallOneArg(set_frame_hook.get(), Py_None));
  PyErr_Clear();
  const Owned<> facts(PyObject_CallOneArg(part("describe_model").get(), module));
  PyObject* precision = nullptr;
  int on_gpu = 0;
  model.has_parameters =
      facts && PyTuple_Check(facts.get()) &&
      PyArg_ParseTuple(facts.get(), "Opdd", &precision, &on_gpu, &model.flops, &model.attention_flops) != 0;
  // An interrupt is the program's.
  if (PyErr_Occurred() != nullptr && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt) != 0) PyErr_SetInterrupt();
  PyErr_Clear();
  if (hook) Py_XDECREF(PyObject_CallOneArg(set_frame_hook.get(), hook.get()));
  model.precision = precision_named(precision);
  model.on_gpu = on_gpu != 0;
  if (models_.size() >= kMostModels) models_.clear();
  return models_[module] = std::move(model);
}

// Borrowed. Only a plain tensor, since a subclass's shape may be the program's own code.
PyObject* ModelFacts::first_tensor(PyObject* value, int depth) const {  // NOLINT(misc-no-recursion): to a depth of two
  constexpr Py_ssize_t kMostItems = 8;
  if (value == nullptr || reinterpret_cast<PyObject*>(Py_TYPE(value)) == tensor_type_.get()) return value;
  if (depth == 0) return nullptr;
  if (PyDict_Check(value)) {
    PyObject* item = PyDict_GetItem(value, ids_name_.get());
    PyObject* found = first_tensor(item, 0);
    for (Py_ssize_t position = 0; found == nullptr && PyDict_Next(value, &position, nullptr, &item) != 0;)
      found = first_tensor(item, depth - 1);
    return found;
  }
  if (!PyTuple_Check(value) && !PyList_Check(value)) return nullptr;
  for (Py_ssize_t index = 0; index < std::min(PySequence_Fast_GET_SIZE(value), kMostItems); ++index) {
    if (PyObject* found = first_tensor(PySequence_Fast_GET_ITEM(value, index), depth - 1)) return found;
  }
  return nullptr;
}

void ModelFacts::add_input(PyObject* arguments, PyObject* keywords, ForwardCall& call) const {
  PyObject* tensor = first_tensor(arguments, 2);
  if (tensor == nullptr) tensor = first_tensor(keywords, 1);
  const Owned<> shape(tensor != nullptr ? PyObject_GetAttr(tensor, shape_name_.get()) : nullptr);
  if (!shape || !PyTuple_Check(shape.get())) return;
  const Py_ssize_t rank = PyTuple_GET_SIZE(shape.get());
  const auto size = [&](Py_ssize_t axis) {
    PyObject* number = PyTuple_GET_ITEM(shape.get(), axis);
    return PyLong_CheckExact(number) ? std::optional<std::int64_t>(PyLong_AsLongLong(number)) : std::nullopt;
  };
  const Owned<> type(rank == 1 || rank == 2 ? PyObject_GetAttr(tensor, dtype_name_.get()) : nullptr);
  const bool has_ids = type && PySequence_Contains(token_types_.get(), type.get()) == 1;
  // A vector of real numbers may be one sample or many.
  if (rank >= 2 || has_ids) call.samples = size(0);
  if (const auto length = rank == 2 && has_ids ? size(1) : std::nullopt; length && call.samples)
    call.tokens = *call.samples * *length;
}

std::optional<ForwardCall> ModelFacts::describe_call(PyObject* module, PyObject* arguments, PyObject* keywords) {
  if (!models_.contains(module) && !has_items(module, "_modules") && !has_items(module, "_parameters"))
    return std::nullopt;
  Model& model = model_of(module);
  if (!model.has_parameters) {
    PyErr_Clear();
    return std::nullopt;
  }
  ForwardCall call{.module = module,
                   .has_gradients = is_true(Owned<>(PyObject_CallNoArgs(is_grad_enabled_.get()))),
                   .is_training = own_attribute(module, "training") != Py_False,
                   .was_trained = model.was_trained,
                   .precision = model.precision,
                   .on_gpu = model.on_gpu};
  model.was_trained |= call.has_gradients;
  const double flops = model.flops;
  const double attention_flops = model.attention_flops;
  add_input(arguments, keywords, call);
  PyErr_Clear();
  if (flops > 0 && call.tokens && call.samples > 0) {
    const auto tokens = static_cast<double>(*call.tokens);
    call.flops = tokens * (flops + (attention_flops * tokens / static_cast<double>(call.samples.value_or(1))));
    PyObject* device = call.on_gpu ? gpu_name_.get() : cpu_name_.get();
    const bool casts = is_true(Owned<>(PyObject_CallOneArg(is_autocast_enabled_.get(), device)));
    if (const Owned<> type(casts ? PyObject_CallOneArg(autocast_type_.get(), device) : nullptr); type)
      call.precision = precision_named(PyDict_GetItem(precisions_.get(), type.get()));
    PyErr_Clear();
  }
  return call;
}

// An optimizer's class gets a mark on its `step` when the first is made.
bool ModelFacts::is_optimizer_made() const {
  std::vector<Owned<>> types;
  types.push_back(part("optimizer_type"));
  bool is_made = false;
  for (std::size_t next = 0; next < types.size() && !is_made; ++next) {
    const Owned<> step(PyObject_GetAttrString(types[next].get(), "step"));
    is_made = step && own_attribute(step.get(), "hooked") == Py_True;
    PyErr_Clear();
    for (Owned<>& derived : subclasses_of(types[next].get())) types.push_back(std::move(derived));
  }
  return is_made;
}

bool ModelFacts::take_compiled_update() const {
  return is_true(Owned<>(PyObject_GetAttr(parts_, updated_name_.get()))) &&
         PyObject_SetAttr(parts_, updated_name_.get(), Py_False) == 0;
}

}  // namespace laptime::inline collect::inline python
