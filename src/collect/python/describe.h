// Names for what the interpreter runs. Nothing here runs Python code, and each may clear the current exception.
#pragma once

#include <string>
#include <vector>

#include "collect/python/python.h"
#include "collect/tracer/function_role.h"

namespace laptime::inline collect::inline python {

// Empty unless it is a string.
std::string text_of(PyObject* object);
// From the object's own dictionary, past any property. Borrowed, or null.
PyObject* own_attribute(PyObject* object, const char* name);
// The direct ones.
std::vector<Owned<>> subclasses_of(PyObject* type);

// By which a worker finds the file of code that it was sent.
std::uint64_t code_key_of(const PyCodeObject* code);
// `globals` may be null.
FunctionDescription describe_code(PyCodeObject* code, PyObject* globals);

// What all references to a C function or method have in common. Null for any other callable.
inline PyMethodDef* c_function_of(PyObject* callable) {
  if (PyFunction_Check(callable)) return nullptr;
  if (PyMethod_Check(callable)) callable = PyMethod_GET_FUNCTION(callable);
  if (Py_IS_TYPE(callable, &PyMethodDescr_Type)) return reinterpret_cast<PyMethodDescrObject*>(callable)->d_method;
  return PyCFunction_Check(callable) ? reinterpret_cast<PyCFunctionObject*>(callable)->m_ml : nullptr;
}

FunctionDescription describe_c_function(PyObject* callable);

// As `threading` knows it, or else empty.
std::string name_of_this_thread();

}  // namespace laptime::inline collect::inline python
