#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include "bindings/bindings.h"
#include "interpreter/traced_process.h"
#include "laps/recorder.h"
#include "sensors/process_tree.h"

namespace laptime {
namespace {

using nb::literals::operator""_a;

nb::dict descendants_cpu() {
  ProcessTree tree(SystemRoot(), getpid(), PolledFile::Keep::kClosed);
  tree.refresh_exactly();
  nb::dict by_pid;
  for (const Process& process : tree.group().members()) {
    if (process.pid() != tree.top()) by_pid[nb::int_(process.pid())] = process.own_cpu();
  }
  return by_pid;
}

// False if the recording has a trace already.
bool begin_trace(nb::handle path, const std::string& options) {
  const auto channel =
      without_gil([name = from_python_path(path)] { return Recorder::instance().monitored_channel(name); });
  TraceBoard& board = channel->page().tracing;
  if (board.current != 0) return false;
  board.begin(options);
  return true;
}

void end_trace(nb::handle path) {
  for (const auto& channel : Recorder::instance().channels()) {
    if (channel->recording() == from_python_path(path)) channel->page().tracing.end();
  }
}

void follow_trace(const std::vector<nb::str>& library_folders, bool at_startup) {
  std::vector<std::string> folders;
  folders.reserve(library_folders.size());
  for (const nb::str& folder : library_folders) folders.push_back(from_python_text(folder));
  TracedProcess::follow(folders, at_startup);
  // An interrupt may come while it measures itself.
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
}

}  // namespace

void bind_tracing(nb::module_& module) {
  module.def(
      "trace_options",
      [](std::vector<std::string> include, std::vector<std::string> exclude, std::optional<std::int64_t> depth,
         bool c_calls) { return TraceOptions{std::move(include), std::move(exclude), depth, c_calls}.encode(); },
      "include"_a, "exclude"_a, "depth"_a.none(), "c_calls"_a);
  module.def("descendants_cpu_ns", descendants_cpu);
  module.def("begin_trace", begin_trace);
  module.def("end_trace", end_trace);
  module.def("follow_trace", follow_trace);
  module.def("leave_trace", TracedProcess::stop);
  module.def("traced_recording", []() -> nb::object {
    const Channel* channel = TracedProcess::channel();
    return channel != nullptr ? nb::object(to_python_path(channel->recording())) : nb::none();
  });
  module.def("name_cell", [](const nb::str& file, const nb::str& cell, const nb::str& code) {
    if (Tracer* tracer = TracedProcess::tracer())
      tracer->define_source(from_python_text(file), from_python_text(cell), from_python_text(code));
  });
}

}  // namespace laptime
