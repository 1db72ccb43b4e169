#pragma once

#include <unordered_map>

#include "collect/python/python.h"
#include "collect/steps/step_clock.h"

namespace laptime::inline collect::inline python {

// Describes the outermost call of a module, and remembers what it has learnt of each. It needs the GIL, and is never
// destroyed.
class ModelFacts {
 public:
  // As for `time_torch`.
  explicit ModelFacts(PyObject* parts) : parts_(Py_NewRef(parts)) {}

  // Empty for a module without parameters, such as a transform or a loss.
  std::optional<ForwardCall> describe_call(PyObject* module, PyObject* arguments, PyObject* keywords);
  bool is_optimizer_made() const;
  // Whether compiled code has updated the weights since the last call. It can only leave a flag.
  bool take_compiled_update() const;
  void forget() { models_.clear(); }

 private:
  struct Model {
    Owned<> alive;  // a weak reference, since addresses are used again
    bool has_parameters = false;
    bool was_trained = false;
    bool on_gpu = false;
    std::string_view precision;
    // A token takes the first, and the second for each token of its sequence.
    double flops = 0;
    double attention_flops = 0;
  };

  Model& model_of(PyObject* module);
  void add_input(PyObject* arguments, PyObject* keywords, ForwardCall& call) const;
  PyObject* first_tensor(PyObject* value, int depth) const;
  Owned<> part(const char* name) const { return Owned<>(PyObject_GetAttrString(parts_, name)); }

  PyObject* parts_;
  Owned<> tensor_type_ = part("tensor_type");
  Owned<> token_types_ = part("token_types");
  Owned<> precisions_ = part("precisions");
  Owned<> is_grad_enabled_ = part("is_grad_enabled");
  Owned<> is_autocast_enabled_ = part("is_autocast_enabled");
  Owned<> autocast_type_ = part("autocast_type");
  Owned<> shape_name_{PyUnicode_InternFromString("shape")};
  Owned<> dtype_name_{PyUnicode_InternFromString("dtype")};
  Owned<> updated_name_{PyUnicode_InternFromString("has_compiled_update")};
  Owned<> ids_name_{PyUnicode_InternFromString("input_ids")};
  Owned<> cpu_name_{PyUnicode_InternFromString("cpu")};
  Owned<> gpu_name_{PyUnicode_InternFromString("cuda")};
  std::unordered_map<PyObject*, Model> models_;
};

}  // namespace laptime::inline collect::inline python
