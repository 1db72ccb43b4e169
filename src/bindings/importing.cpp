#include "bindings/convert.h"
#include "importers/framework_trace.h"
#include "importers/otf2_import.h"
#include "recording/merge.h"

namespace laptime {
namespace {

using nb::literals::operator""_a;

nb::str merge(const nb::list& recordings, nb::handle path) {
  return to_python_path(merge_recordings(paths_of(recordings), path_if_any(path)));
}

nb::tuple import_traces(const nb::list& files, const nb::str& title, nb::handle path) {
  const ImportResult result = import_framework_traces(paths_of(files), from_python_text(title), path_if_any(path));
  return nb::make_tuple(to_python_path(result.recording), to_texts(result.warnings));
}

nb::str import_archive(nb::handle anchor, nb::handle path, nb::handle otf2_library) {
  return to_python_path(import_otf2(from_python_path(anchor), path_if_any(path), from_python_path(otf2_library)));
}

}  // namespace

void bind_importing(nb::module_& module) {
  module.def("is_otf2_anchor", [](nb::handle path) { return is_otf2_anchor(from_python_path(path)); });
  module.def("is_framework_trace", [](nb::handle path) { return is_framework_trace(from_python_path(path)); });
  module.def("import_framework_traces", import_traces, "files"_a, "title"_a, "path"_a.none());
  module.def("merge_recordings", merge, "recordings"_a, "path"_a.none());
  module.def("import_otf2", import_archive, "anchor"_a, "path"_a.none(), "otf2_library"_a);
}

}  // namespace laptime
