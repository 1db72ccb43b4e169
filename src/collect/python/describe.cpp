#include "collect/python/describe.h"

#include <string_view>

#include "base/code_origins.h"

namespace laptime::inline collect::inline python {
namespace {

PyObject* item(PyObject* dictionary, const char* key) {
  return dictionary != nullptr && PyDict_Check(dictionary) ? PyDict_GetItemString(dictionary, key) : nullptr;
}

PyTypeObject* type_that_defines(PyTypeObject* type, const PyMethodDef* method) {
  for (Py_ssize_t index = 0; type->tp_mro != nullptr && index < PyTuple_GET_SIZE(type->tp_mro); ++index) {
    auto* base = reinterpret_cast<PyTypeObject*>(PyTuple_GET_ITEM(type->tp_mro, index));
    for (const PyMethodDef* own = base->tp_methods; own != nullptr && own->ml_name != nullptr; ++own) {
      if (own == method) return base;
    }
  }
  return nullptr;
}

}  // namespace

std::string text_of(PyObject* object) {
  if (object == nullptr || !PyUnicode_Check(object)) return "";
  const Owned<> bytes(PyUnicode_AsEncodedString(object, "utf-8", "backslashreplace"));
  PyErr_Clear();
  return bytes ? std::string(PyBytes_AS_STRING(bytes.get()), static_cast<std::size_t>(PyBytes_GET_SIZE(bytes.get())))
               : "";
}

PyObject* own_attribute(PyObject* object, const char* name) {
  const Owned<> attributes(object != nullptr && object != Py_None ? PyObject_GenericGetDict(object, nullptr) : nullptr);
  PyErr_Clear();
  return item(attributes.get(), name);
}

std::vector<Owned<>> subclasses_of(PyObject* type) {
  const Owned<> list(PyObject_CallMethod(reinterpret_cast<PyObject*>(&PyType_Type), "__subclasses__", "O", type));
  PyErr_Clear();
  std::vector<Owned<>> types;
  for (Py_ssize_t index = 0; list && index < PyList_GET_SIZE(list.get()); ++index)
    types.emplace_back(Py_NewRef(PyList_GET_ITEM(list.get(), index)));
  return types;
}

std::uint64_t code_key_of(const PyCodeObject* code) {
  const auto size = static_cast<std::size_t>(PyBytes_GET_SIZE(code->co_linetable));
  return code_key(text_of(code->co_qualname), code->co_firstlineno, {PyBytes_AS_STRING(code->co_linetable), size});
}

FunctionDescription describe_code(PyCodeObject* code, PyObject* globals) {
  FunctionDescription function{.name = text_of(code->co_qualname),
                               .module = text_of(item(globals, "__name__")),
                               .file = text_of(code->co_filename),
                               .line = code->co_firstlineno,
                               .is_coroutine = (code->co_flags & CO_COROUTINE) != 0};
  if (function.file.empty()) function.file = "<unknown>";
  if (function.module == "__main__") function.started_as = text_of(own_attribute(item(globals, "__spec__"), "name"));
  return function;
}

FunctionDescription describe_c_function(PyObject* callable) {
  const PyMethodDef* method = c_function_of(callable);
  if (PyMethod_Check(callable)) callable = PyMethod_GET_FUNCTION(callable);
  PyTypeObject* owner = nullptr;
  std::string module;
  if (Py_IS_TYPE(callable, &PyMethodDescr_Type)) {
    owner = PyDescr_TYPE(callable);
  } else {
    const auto* function = reinterpret_cast<PyCFunctionObject*>(callable);
    PyObject* self = function->m_self;
    module = text_of(function->m_module);
    if (self != nullptr) owner = type_that_defines(Py_TYPE(self), method);
    if (self != nullptr && owner == nullptr && PyType_Check(self))
      owner = type_that_defines(reinterpret_cast<PyTypeObject*>(self), method);
  }
  if (owner == nullptr) {
    const bool bare = module.empty() || module == "builtins";
    return {.name = (bare ? "" : module + ".") + method->ml_name, .module = module};
  }
  const std::string type = owner->tp_name;
  const std::size_t dot = type.rfind('.');
  return {.name = type.substr(dot + 1) + "." + method->ml_name,
          .module = dot == std::string::npos ? "builtins" : type.substr(0, dot)};
}

std::string name_of_this_thread() {
  PyObject* threading = item(PyImport_GetModuleDict(), "threading");
  const Owned<> id(PyLong_FromUnsignedLong(PyThread_get_thread_ident()));
  if (threading == nullptr || !PyModule_Check(threading) || !id) return "";
  PyObject* running = item(PyModule_GetDict(threading), "_active");
  PyObject* starting = item(PyModule_GetDict(threading), "_limbo");
  if (running == nullptr || starting == nullptr || !PyDict_Check(running) || !PyDict_Check(starting)) return "";
  PyObject* thread = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(starting, &position, &thread, nullptr) != 0;) {
    PyObject* its_id = own_attribute(thread, "_ident");
    if (its_id != nullptr && PyLong_CheckExact(its_id) && PyObject_RichCompareBool(its_id, id.get(), Py_EQ) == 1)
      return text_of(own_attribute(thread, "_name"));
  }
  return text_of(own_attribute(PyDict_GetItem(running, id.get()), "_name"));
}

}  // namespace laptime::inline collect::inline python
