// The `with` half of laptime.lap. It is native so that no KeyboardInterrupt can come between a lap's beginning and the
// `with` statement that will end it.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <ranges>
#include <vector>

#include "bindings/bindings.h"
#include "bindings/gpu_allocators.h"
#include "bindings/task_switches.h"
#include "collect/session/recorder.h"
#include "format/tables.h"

namespace laptime::inline bindings {
namespace {

// A context variable, so that each thread and each asyncio task nests its own laps.
PyObject* innermost_variable() {
  static PyObject* const variable = PyContextVar_New("laptime_innermost", nullptr);
  return variable;
}

LapId innermost() {
  PyObject* value = nullptr;
  if (PyContextVar_Get(innermost_variable(), nullptr, &value) != 0) throw nb::python_error();
  return value != nullptr ? nb::cast<LapId>(nb::steal(value)) : 0;
}

void set_innermost(LapId id) {
  if (!nb::steal(PyContextVar_Set(innermost_variable(), nb::int_(id).ptr())).is_valid()) throw nb::python_error();
}

// False only for a `with` statement in a plain function. It may have come through other context managers.
bool may_suspend() {
  static PyObject* const enter = PyUnicode_InternFromString("__enter__");
  bool is_under_generator = false;
  auto* frame = PyEval_GetFrame();
  for (nb::object caller; frame != nullptr; frame = reinterpret_cast<PyFrameObject*>(caller.ptr())) {
    const nb::object owner = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
    const auto* code = reinterpret_cast<PyCodeObject*>(owner.ptr());
    if (PyUnicode_Compare(code->co_name, enter) == 0) {
      is_under_generator = false;
    } else if (!is_under_generator && (code->co_flags & CO_GENERATOR) != 0) {
      is_under_generator = true;  // it is a context manager's body if `__enter__` has resumed it
    } else {
      // A function that calls `__enter__` itself may return with the lap open.
      return is_under_generator || (code->co_flags & (CO_COROUTINE | CO_ASYNC_GENERATOR)) != 0 ||
             PySequence_Contains(code->co_names, enter) != 0;
    }
    caller = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(frame)));
  }
  return true;
}

std::string_view status_of(nb::handle error) {
  const auto is = [&](PyObject* type) { return PyErr_GivenExceptionMatches(error.ptr(), type) != 0; };
  if (error.is_none() || is(PyExc_GeneratorExit) || is(PyExc_StopIteration)) return lap_status::kOk;
  if (is(PyExc_SystemExit)) {
    const nb::object code = error.attr("code");
    return code.is_none() || code.equal(nb::int_(0)) ? lap_status::kOk : lap_status::kError;
  }
  // What is left outside Exception is KeyboardInterrupt and cancellation.
  return is(PyExc_Exception) ? lap_status::kError : lap_status::kInterrupted;
}

// Of a vendor's tool that watches this process. Never released.
PyObject* begin_range = nullptr;
PyObject* end_range = nullptr;

// It keeps the GIL: getting it back from a busy thread would add 5 ms to the lap.
class Region {
 public:
  explicit Region(const nb::str& name) : name_(from_python_text(name)) {}

  void enter() {
    if (begin_range != nullptr) nb::borrow<nb::callable>(begin_range)(to_python_text(name_));
    note_high_water_mark();
    const LapId outer = innermost();
    const LapId id = Recorder::instance().begin(
        {.kind = lap_kind::kRegion, .name = name_, .parent = outer, .may_suspend = may_suspend()});
    open_.push_back({id, outer, monotonic_now()});
    if (id != 0) set_innermost(id);
    if (Recorder::instance().has_overlapping_tasks()) follow_task_switches(innermost_variable());
  }

  // One object may be open several times. A generator's lap may also end out of turn, or on another thread.
  void exit(nb::handle error) {
    if (open_.empty()) return;
    const LapId current = innermost();
    const auto found = std::ranges::find(open_ | std::views::reverse, current, &Entry::id).base();
    const auto position = (found == open_.begin() ? open_.end() : found) - 1;
    const Entry entry = *position;
    open_.erase(position);
    if (end_range != nullptr) nb::borrow<nb::callable>(end_range)();
    last = {.status = status_of(error), .wall = monotonic_now() - entry.began};
    if (entry.id == 0) return;
    note_high_water_mark();
    last.ended = Recorder::instance().end(entry.id, status_of(error));
    if (last.ended) last.wall = last.ended->wall;
    if (current >= entry.id) set_innermost(entry.outer);
    say_messages();
  }

  // Of its last run.
  struct {
    std::optional<std::string_view> status;
    std::optional<Nanos> wall;
    std::optional<Recorder::Ended> ended;
  } last;

 private:
  struct Entry {
    LapId id = 0;
    LapId outer = 0;
    Nanos began = 0;
  };

  std::string name_;
  std::vector<Entry> open_;
};

}  // namespace

void bind_region(nb::module_& module) {
  module.def("status_of", [](nb::handle error) { return to_python_text(status_of(error)); }, nb::arg().none());
  module.def("mark_regions", [](nb::handle begin, nb::handle end) {
    begin_range = begin.inc_ref().ptr();
    end_range = end.inc_ref().ptr();
  });
  // Each is None while nothing records.
  const auto figure = [](auto get) {
    return [get](const Region& self) { return self.last.ended ? nb::cast(get(*self.last.ended)) : nb::none(); };
  };
  const auto io = [&](std::int64_t Usage::* counter) {
    return figure([counter](const Recorder::Ended& lap) { return lap.io ? Reading(*lap.io.*counter) : std::nullopt; });
  };
  nb::class_<Region>(module, "Region")
      .def(nb::init<const nb::str&>())
      .def("__enter__",
           [](nb::handle self) {
             nb::cast<Region&>(self).enter();
             return nb::borrow(self);
           })
      .def_prop_ro("status", [](const Region& self) { return self.last.status; })
      .def_prop_ro("wall_s", [](const Region& self) { return to_seconds(self.last.wall); })
      .def_prop_ro("cpu_s", figure([](const Recorder::Ended& lap) { return to_seconds(lap.cpu); }))
      .def_prop_ro("peak_memory_bytes", figure([](const Recorder::Ended& lap) { return lap.peak.bytes; }))
      .def_prop_ro("gpu_peak_tensor_bytes",
                   figure([](const Recorder::Ended& lap) { return lap.gpu.peak_tensor_bytes; }))
      .def_prop_ro("read_bytes", io(&Usage::read_bytes))
      .def_prop_ro("write_bytes", io(&Usage::write_bytes))
      .def("__exit__", [](Region& self, const nb::args& ending) { self.exit(ending[1]); });
}

}  // namespace laptime::inline bindings
