#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/convert.h"
#include "exporters/jumper_report.h"
#include "formats/csv.h"
#include "formats/output_file.h"
#include "importers/jumper_import.h"

namespace laptime {
namespace {

using nb::literals::operator""_a;
using NamedBytes = std::pair<nb::str, nb::bytes>;

InputFile to_input(const NamedBytes& file) {
  return {from_python_text(file.first), {file.second.c_str(), file.second.size()}};
}

// A level's perfdata, or without a level the cell history.
Frame table_of(const JumperView& view, const std::optional<std::string>& level) {
  return level ? jumper_perfdata(view, *level) : jumper_history(view);
}

nb::str import_files(const std::vector<NamedBytes>& files, const nb::str& title, nb::handle path,
                     std::optional<double> interval_s) {
  std::vector<InputFile> inputs;
  inputs.reserve(files.size());
  for (const NamedBytes& file : files) inputs.push_back(to_input(file));
  return to_python_path(write_imported(read_jumper(inputs, interval_s), from_python_text(title), path_if_any(path)));
}

}  // namespace

void bind_jumper(nb::module_& module) {
  module.def("import_jumper", import_files, "files"_a, "title"_a, "path"_a.none(), "interval_s"_a.none());
  module.def("read_jumper_table", [](const NamedBytes& file, bool is_history) {
    return to_columns(read_jumper_table(to_input(file), is_history));
  });
  nb::class_<JumperView>(module, "JumperView")
      .def(
          "__init__",
          [](JumperView* self, const OpenRecording& opened, std::size_t first_cell, double interval_s,
             std::optional<Nanos> from, std::optional<Nanos> to) {
            const JumperView whole;
            new (self) JumperView{&opened.recording, &opened.summary,           first_cell,
                                  interval_s,        from.value_or(whole.from), to.value_or(whole.to)};
          },
          nb::keep_alive<1, 2>(), "recording"_a, "first_cell"_a, "interval_s"_a, "from_ns"_a.none(), "to_ns"_a.none())
      .def("levels", jumper_levels)
      .def("manifest", jumper_manifest)
      .def("as_2024", jumper_2024)
      .def("last_cell", [](const JumperView& self) { return self.cells_or_last("").front().number; })
      .def("report", [](const JumperView& self, const std::string& cells,
                        const std::string& level) { return to_dict(jumper_report(self, cells, level)); })
      .def("cell_table",
           [](const JumperView& self, const std::string& cells) { return to_dict(jumper_cell_table(self, cells)); })
      .def(
          "table",
          [](const JumperView& self, const std::optional<std::string>& level) {
            return to_columns(table_of(self, level));
          },
          "level"_a.none())
      .def(
          "write",
          [](const JumperView& self, const std::optional<std::string>& level, nb::handle path, bool as_json) {
            const Frame frame = table_of(self, level);
            as_json ? write_file(from_python_path(path), to_records(frame)) : write_csv(frame, from_python_path(path));
          },
          "level"_a.none(), "path"_a, "as_json"_a);
}

}  // namespace laptime
