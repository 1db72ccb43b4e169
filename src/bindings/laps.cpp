#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "bindings/convert.h"
#include "bindings/gpu_allocators.h"
#include "collect/ipc/memory_loans.h"
#include "collect/python/step_hooks.h"
#include "collect/session/metric_log.h"
#include "collect/session/recorder.h"
#include "format/tables.h"

namespace laptime::inline bindings {
namespace {

using nb::literals::operator""_a;

nb::tuple start(nb::handle monitor, nb::handle path, const nb::str& title, std::optional<double> interval,
                nb::handle notebook, bool only_reaps, const nb::str& counters) {
  SessionOptions options{.if_taken = IfTaken::kNumber,
                         .title = from_python_text(title),
                         .monitor_program = from_python_path(monitor),
                         .counters = from_python_text(counters),
                         .only_reaps = only_reaps};
  if (!path.is_none()) options.path = from_python_path(path);
  if (interval) options.interval = checked_interval(*interval);
  if (!notebook.is_none()) options.notebook = from_python_path(notebook);
  flush_waiting_rows(/*ends_step=*/true);
  note_high_water_mark();
  const auto started = without_gil([&] { return Recorder::instance().start(options); });
  say_messages();
  return nb::make_tuple(to_python_path(started.path), to_python_path(started.session_handle));
}

void stop(nb::handle path, std::string_view status) {
  flush_waiting_rows(/*ends_step=*/true);
  note_high_water_mark();
  without_gil([&, name = from_python_path(path)] { Recorder::instance().stop(name, status); });
  say_messages();
}

LapId begin_cell(const nb::str& name, const nb::str& source) {
  note_high_water_mark();
  return Recorder::instance().begin({lap_kind::kCell, from_python_text(name), from_python_text(source)});
}

}  // namespace

void flush_waiting_rows(bool ends_step) {
  flush_steps(ends_step);
  MetricLog::instance().flush();
}

void say_messages() {
  Recorder& recorder = Recorder::instance();
  if (!recorder.has_messages()) return;
  for (const std::string& message : recorder.take_messages()) {
    PySys_FormatStderr("laptime: %U\n", to_python_text(message).ptr());
  }
}

void bind_laps(nb::module_& module) {
  module.attr("SESSION_HANDLE_VARIABLE") = kSessionHandleVariable;
  module.def("check_interval", [](double seconds) { checked_interval(seconds); });
  module.def("start", start, "monitor"_a, "path"_a.none(), "title"_a, "interval"_a.none(), "notebook"_a.none(),
             "only_reaps"_a, "counters"_a);
  module.def("stop", stop);
  bind_gpu_allocators(module);
  module.def("forget_waiting_rows", [] {
    forget_steps();
    MetricLog::instance().forget();
  });
  module.def("flush_waiting_rows", [] { flush_waiting_rows(/*ends_step=*/true); });
  module.def("stop_all", [] {
    flush_waiting_rows(/*ends_step=*/true);
    without_gil([] { Recorder::instance().stop_all(); });
    say_messages();
  });
  module.def("joined", []() -> nb::object {
    const auto path = Recorder::instance().joined();
    say_messages();
    return path ? nb::object(to_python_path(*path)) : nb::none();
  });
  module.def("begin_cell", begin_cell);
  module.def("needs_memory_loans", needs_memory_loans);
  module.def("lend_memory", [] {
    if (!needs_memory_loans()) return;
    for (const auto& segment : Recorder::instance().segments()) lend_wanted_memory(segment->page());
  });
  module.def("sample_at_least_every",
             [](double seconds) { Recorder::instance().sample_at_least_every(checked_interval(seconds)); });
  module.def("sync", [](nb::handle path) {
    flush_waiting_rows(/*ends_step=*/false);
    without_gil([name = from_python_path(path)] { Recorder::instance().sync(name); });
    say_messages();
  });
}

}  // namespace laptime::inline bindings
