#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include "bindings/convert.h"
#include "exporters/trace_export.h"
#include "formats/csv.h"
#include "formats/output_file.h"

namespace laptime {
namespace {

using nb::literals::operator""_a;

void export_trace(const OpenRecording& self, const std::string& kind, nb::handle path, const Stretch& stretch,
                  nb::handle otf2_library) {
  without_gil([&, name = from_python_path(path), library = from_python_path(otf2_library)] {
    const TraceSource source{&self.recording, &self.summary, &self.call_log(), window_of(stretch)};
    if (kind == "perfetto") export_perfetto(source, name);
    if (kind == "speedscope") export_speedscope(source, name);
    if (kind == "tensorboard") export_tensorboard(source, name);
    if (kind == "otf2") export_otf2(source, name, library);
  });
}

void export_csv(const OpenRecording& self, const std::string& table, nb::handle path) {
  write_csv(without_gil([&] { return self.table(table); }), from_python_path(path));
}

}  // namespace

void bind_exporting(nb::module_& module) {
  nb::borrow<nb::class_<OpenRecording>>(nb::type<OpenRecording>())
      .def("export_trace", export_trace, "kind"_a, "path"_a, "stretch"_a.none(), "otf2_library"_a)
      .def("write_csv", export_csv);
  module.def("write_file", [](nb::handle path, const nb::bytes& content) {
    write_file(from_python_path(path), {content.c_str(), content.size()});
  });
}

}  // namespace laptime
