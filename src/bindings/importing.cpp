#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "bindings/convert.h"
#include "importers/framework_trace.h"
#include "importers/jumper_import.h"
#include "importers/otf2_import.h"
#include "recording/merge.h"

namespace laptime {
namespace {

using nb::literals::operator""_a;

using NamedBytes = std::pair<nb::str, nb::bytes>;

InputFile to_input(const NamedBytes& file) {
  return {from_python_text(file.first), {file.second.c_str(), file.second.size()}};
}

nb::str import_files(const std::vector<NamedBytes>& files, const nb::str& title, nb::handle path,
                     std::optional<double> interval_s) {
  std::vector<InputFile> inputs;
  inputs.reserve(files.size());
  for (const NamedBytes& file : files) inputs.push_back(to_input(file));
  return to_python_path(write_imported(read_jumper(inputs, interval_s), from_python_text(title), path_if_any(path)));
}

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
  module.def("import_jumper", import_files, "files"_a, "title"_a, "path"_a.none(), "interval_s"_a.none());
  module.def("read_jumper_table", [](const NamedBytes& file, bool is_history) {
    return to_columns(read_jumper_table(to_input(file), is_history));
  });
  module.def("is_otf2_anchor", [](nb::handle path) { return is_otf2_anchor(from_python_path(path)); });
  module.def("is_framework_trace", [](nb::handle path) { return is_framework_trace(from_python_path(path)); });
  module.def("import_framework_traces", import_traces, "files"_a, "title"_a, "path"_a.none());
  module.def("merge_recordings", merge, "recordings"_a, "path"_a.none());
  module.def("import_otf2", import_archive, "anchor"_a, "path"_a.none(), "otf2_library"_a);
}

}  // namespace laptime
