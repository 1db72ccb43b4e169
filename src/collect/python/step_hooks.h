// Tells the step clock of a program's calls. All of it needs the GIL.
//
// PyTorch's own hooks for modules would slow every layer, be pickled with a model, and make torch.compile warn and
// recompile. So this replaces the C slot through which CPython calls an instance of a class, or takes its next item.
// That leaves no trace in Python: no frame, no attribute and nothing for a compiler to see. No value is read from a
// tensor, only its shape, so no GPU is waited for.
#pragma once

#include "collect/python/python.h"
#include "collect/steps/step_clock.h"

namespace laptime::inline collect::inline python {

// `parts` is a namespace of Python's, whose attributes are listed in laptime/_steps.py.
void time_torch(PyObject* parts);
// For the class and all that derive from it so far. It is a module's, a data loader's iterator's, or the list of
// criteria that `generate` asks after each token.
void time_module_calls(PyObject* type);
void time_loading(PyObject* type);
void time_tokens(PyObject* type);
// A new reference to a function that does the same, and whose time is that part of a step.
PyObject* timed_function(PyObject* function, StepPart part);

// A new reference to a built-in function, which passes `state` on.
PyObject* native_function(const char* name, PyCFunctionWithKeywords call, PyObject* state);

void note_update(const void* optimizer);
// For Keras, which tells where its steps begin and end.
void begin_named_step();
void end_named_step(bool is_training, std::int64_t count, std::optional<std::int64_t> samples);

// Writes the steps that have ended. With `ends_step`, the one under way ends too.
void flush_steps(bool ends_step);
// Each model is then described anew at its next call.
void forget_models();
// In a forked child.
void forget_steps();

}  // namespace laptime::inline collect::inline python
