#include "collect/python/step_hooks.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "collect/memory/own_heap.h"
#include "collect/python/describe.h"
#include "collect/python/model_facts.h"
#include "collect/session/recorder.h"
#include "collect/steps/step_rows.h"

namespace laptime::inline collect::inline python {
namespace {

// So much is lost if the process is killed.
constexpr Nanos kLongestUnwritten = 250 * kMillisecond;

struct Steps {
  StepRows rows;
  StepClock clock{[this](const TimedStep& step) { rows.add(step); }};
  Nanos written = 0;
  // One call is timed at a time. Those inside it, and those of other threads meanwhile, are its parts.
  bool is_in_call = false;
  // Once a thread trains, the others only prepare its batches.
  unsigned long trainer = 0;
  pid_t trainers_id = 0;
  Nanos last_call = 0;
  unsigned long last_caller = 0;
  Nanos next_optimizer_search = 0;
  Owned<> criteria;  // of the last token; held, so that no later list has its address
};

// Never destroyed, since that would need the GIL.
Steps* steps = nullptr;
ModelFacts* models = nullptr;
PyTypeObject* module_type = nullptr;
// CPython's own for all classes written in Python. They look up `__call__` and `__next__`.
ternaryfunc plain_call = nullptr;
iternextfunc plain_next = nullptr;

void write_rows(Nanos now) {
  if (!steps->rows.has_rows()) return;
  steps->written = now;
  Recorder::instance().add_rows([rows = steps->rows.take_rows()](RowSink& file) {
    for (const TimedStep& row : rows) add_step_row(file, row);
  });
}

void write_rows_if_due(Nanos now) {
  if (now - steps->written >= kLongestUnwritten) write_rows(now);
}

bool has_trainer_stopped() {
  if (monotonic_now() - steps->last_call < 5 * kSecond && syscall(SYS_tgkill, getpid(), steps->trainers_id, 0) == 0)
    return false;
  steps->clock.finish();
  steps->trainer = steps->last_caller = 0;
  return true;
}

bool may_time() {
  if (!Recorder::instance().is_recording()) return false;
  if (steps == nullptr) steps = new Steps;
  return !steps->is_in_call &&
         (steps->trainer == 0 || steps->trainer == PyThread_get_thread_ident() || has_trainer_stopped());
}

// Makes the call, and tells the clock when it began and ended.
PyObject* timed(const auto& call, const auto& tell) {
  const Steps* before = steps;
  const Nanos from = monotonic_now();
  if (models != nullptr && models->take_compiled_update()) steps->clock.update(from);
  steps->is_in_call = true;
  PyObject* result = call();
  // A child that was forked inside the call has a new clock.
  if (steps != before) return result;
  steps->is_in_call = false;
  const Nanos to = steps->last_call = monotonic_now();
  const OnOwnHeap heap;
  tell(from, to);
  write_rows_if_due(to);
  return result;
}

PyObject* call_module(PyObject* module, PyObject* arguments, PyObject* keywords) {
  const auto call = [&] { return plain_call(module, arguments, keywords); };
  const std::optional<ForwardCall> forward =
      may_time() ? models->describe_call(module, arguments, keywords) : std::nullopt;
  // Describing a new model runs Python, and so other threads.
  if (!forward || !may_time()) return call();
  steps->last_caller = PyThread_get_thread_ident();
  return timed(call, [&](Nanos from, Nanos to) { steps->clock.forward(*forward, from, to); });
}

// Whoever patches Module.__call__ for a while, as torch.fx does, makes CPython fill all those slots anew.
void renew_module_slots() {
  if (module_type != nullptr && module_type->tp_call == plain_call)
    time_module_calls(reinterpret_cast<PyObject*>(module_type));
}

PyObject* next_batch(PyObject* iterator) {
  const auto call = [&] { return plain_next(iterator); };
  if (!may_time()) return call();
  // A thread that prefetches holds nobody up.
  if (steps->last_caller != 0 ? steps->last_caller != PyThread_get_thread_ident() : syscall(SYS_gettid) != getpid())
    return call();
  renew_module_slots();
  return timed(call, [](Nanos from, Nanos to) { steps->clock.load(from, to, PyErr_Occurred() == nullptr); });
}

PyObject* call_criteria(PyObject* criteria, PyObject* arguments, PyObject* keywords) {
  if (may_time()) {
    const Owned<> before = std::exchange(steps->criteria, Owned<>(Py_NewRef(criteria)));
    steps->clock.token(monotonic_now(), before.get() != criteria);
  }
  return plain_call(criteria, arguments, keywords);
}

PyObject* call_backward(PyObject* function, PyObject* arguments, PyObject* keywords) {
  const auto call = [&] { return PyObject_Call(function, arguments, keywords); };
  // torch.autograd.grad trains nothing, and the compiler calls it too.
  if (!may_time() || keywords == nullptr || PyDict_GetItemString(keywords, "accumulate_grad") != Py_True) return call();
  if (steps->trainer == 0) steps->trainers_id = static_cast<pid_t>(syscall(SYS_gettid));
  steps->trainer = steps->last_caller = PyThread_get_thread_ident();
  renew_module_slots();
  if (const Nanos now = monotonic_now(); !steps->clock.has_optimizer() && now >= steps->next_optimizer_search) {
    steps->next_optimizer_search = now + kSecond;
    if (models->is_optimizer_made()) steps->clock.note_optimizer();
  }
  return timed(call, [](Nanos from, Nanos to) { steps->clock.backward(from, to); });
}

PyObject* call_save(PyObject* function, PyObject* arguments, PyObject* keywords) {
  const auto call = [&] { return PyObject_Call(function, arguments, keywords); };
  return may_time() ? timed(call, [](Nanos from, Nanos to) { steps->clock.checkpoint(from, to); }) : call();
}

template <typename Slot>
void replace_slot(PyObject* root, Slot PyTypeObject::* slot, Slot& plain, Slot replacement) {
  std::vector<Owned<>> types;
  types.emplace_back(Py_NewRef(root));
  for (std::size_t next = 0; next < types.size(); ++next) {
    auto* type = reinterpret_cast<PyTypeObject*>(types[next].get());
    if (plain == nullptr) plain = type->*slot;
    if (plain != nullptr && type->*slot == plain) type->*slot = replacement;
    for (Owned<>& derived : subclasses_of(types[next].get())) types.push_back(std::move(derived));
  }
}

}  // namespace

void note_update(const void* optimizer) {
  if (may_time()) steps->clock.update(monotonic_now(), optimizer);
}

void begin_named_step() {
  if (may_time()) steps->clock.begin_named(monotonic_now());
}

void end_named_step(bool is_training, std::int64_t count, std::optional<std::int64_t> samples) {
  if (!may_time()) return;
  const Nanos now = monotonic_now();
  steps->clock.end_named(is_training ? step_kind::kTrain : step_kind::kEval, now, count, samples);
  write_rows_if_due(now);
}

void flush_steps(bool ends_step) {
  renew_module_slots();
  if (steps == nullptr) return;
  if (ends_step) {
    if (models != nullptr && models->take_compiled_update()) steps->clock.update(monotonic_now());
    steps->clock.finish();
    steps->trainer = steps->last_caller = 0;
    steps->next_optimizer_search = 0;
    // A model may move to another device or type between two cells.
    forget_models();
  }
  steps->rows.end_rows();
  write_rows(monotonic_now());
}

void forget_models() {
  if (models != nullptr) models->forget();
}

void forget_steps() {
  if (steps != nullptr)
    steps = new Steps;  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): a call may still use the old
  forget_models();
}

void time_torch(PyObject* parts) {
  if (models == nullptr) models = new ModelFacts(parts);
}

void time_module_calls(PyObject* type) {
  if (module_type == nullptr) module_type = reinterpret_cast<PyTypeObject*>(Py_NewRef(type));
  replace_slot(type, &PyTypeObject::tp_call, plain_call, &call_module);
}

void time_loading(PyObject* type) { replace_slot(type, &PyTypeObject::tp_iternext, plain_next, &next_batch); }

void time_tokens(PyObject* type) { replace_slot(type, &PyTypeObject::tp_call, plain_call, &call_criteria); }

PyObject* native_function(const char* name, PyCFunctionWithKeywords call, PyObject* state) {
  // It must outlast the function.
  auto* method = new PyMethodDef{name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call)),
                                 METH_VARARGS | METH_KEYWORDS, nullptr};
  return PyCFunction_New(method, state);
}

PyObject* timed_function(PyObject* function, StepPart part) {
  return part == StepPart::kBackward ? native_function("backward", call_backward, function)
                                     : native_function("save", call_save, function);
}

}  // namespace laptime::inline collect::inline python
