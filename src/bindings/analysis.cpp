#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/convert.h"
#include "formats/csv.h"
#include "recording/folder.h"
#include "views/catalog.h"
#include "views/diff_view.h"
#include "views/report_json.h"
#include "views/timeline_view.h"

namespace laptime {
namespace {

using nb::literals::operator""_a;

nb::tuple to_json_and_rows(const std::vector<CatalogEntry>& entries) {
  return nb::make_tuple(to_python_text(catalog_json(entries)), to_list(catalog_rows(entries), to_texts));
}

nb::tuple to_json_and_text(const std::string& heading, const std::vector<Comparison>& comparisons) {
  return nb::make_tuple(to_python_text(diff_json(comparisons)), to_dict(diff_text(heading, comparisons)));
}

Frame table_of(const OpenRecording& self, const std::string& table) {
  return without_gil([&] { return table == "laps" ? laps_frame(self.summary) : samples_frame(self.recording); });
}

nb::tuple timeline(const OpenRecording& self, const std::string& cells, const std::vector<std::string>& metrics,
                   const std::string& level, bool fold_idle, std::optional<double> window_s,
                   std::optional<std::size_t> count_from, std::size_t most_values) {
  const TimelineRequest request{{cells, count_from}, metrics, level, fold_idle, window_s, most_values};
  const Timeline result = without_gil([&] { return make_timeline(self.recording, self.summary, request); });
  return nb::make_tuple(to_python_text(timeline_json(result, most_values)), to_bundle(timeline_strips(result)));
}

void bind_recording(nb::module_& module) {
  nb::class_<OpenRecording>(module, "Recording")
      .def("__init__",
           [](OpenRecording* self, nb::handle path) {
             without_gil([self, name = from_python_path(path)] { new (self) OpenRecording(name); });
           })
      .def("json",
           [](const OpenRecording& self) {
             return to_python_text(without_gil([&] { return report_json(self.summary); }));
           })
      .def("text", [](const OpenRecording& self) { return to_dict(report_text(self.summary)); })
      .def("history",
           [](const OpenRecording& self, const std::string& cells) {
             return to_dict(
                 history_text(self.summary, choose_cells(self.summary, {cells, std::nullopt}), /*by_number=*/false));
           })
      .def("levels", [](const OpenRecording& self) { return recorded_levels(main_monitor(self.recording)); })
      .def("timeline", timeline, "cells"_a = "", "metrics"_a = std::vector<std::string>(), "level"_a = "",
           "fold_idle"_a = true, "window_s"_a = nb::none(), "count_from"_a = nb::none(),
           "most_values"_a = TimelineRequest().most_values)
      .def("table",
           [](const OpenRecording& self, const std::string& table) { return to_columns(table_of(self, table)); })
      .def("write_csv", [](const OpenRecording& self, const std::string& table,
                           nb::handle path) { write_csv(table_of(self, table), from_python_path(path)); })
      .def("diff_laps",
           [](const OpenRecording& self, const std::string& before, const std::string& after) {
             const Comparison comparison = compare_laps(self.summary, before, after);
             return to_json_and_text(comparison.name, {comparison});
           })
      .def("diff", [](const OpenRecording& self, const OpenRecording& after) {
        return to_json_and_text(self.recording.path() + " → " + after.recording.path(),
                                compare_recordings(self.summary, after.summary));
      });
}

void bind_catalog(nb::module_& module) {
  module.def("default_folder", [] { return to_python_path(default_folder()); });
  module.def("latest_recording", [] { return to_python_path(latest_recording(default_folder())); });
  module.def("list_recordings",
             [](nb::handle folder) { return to_json_and_rows(list_recordings(from_python_path(folder))); });
  module.def("clean_recordings", [](nb::handle folder, double age_s, bool dry_run) {
    const auto age = static_cast<Nanos>(std::min(age_s, 1e9) * kSecond);
    return to_json_and_rows(clean_recordings(from_python_path(folder), age, dry_run));
  });
  module.def("take_obituary", [](nb::handle notebook) -> nb::object {
    const auto obituary = take_obituary(default_folder(), from_python_path(notebook));
    return obituary ? nb::object(to_python_text(*obituary)) : nb::none();
  });
}

}  // namespace

void bind_analysis(nb::module_& module) {
  bind_recording(module);
  bind_catalog(module);
  module.def("only_asks_laptime", [](const nb::str& source) { return only_asks_laptime(from_python_text(source)); });
  module.def("write_file", [](nb::handle path, const nb::bytes& content) {
    write_file(from_python_path(path), {content.c_str(), content.size()});
  });
}

}  // namespace laptime
