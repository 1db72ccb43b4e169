#include <nanobind/ndarray.h>

#include <memory>

#include "analysis/catalog.h"
#include "analysis/frames.h"
#include "analysis/report_json.h"
#include "analysis/report_text.h"
#include "bindings/bindings.h"
#include "recording/folder.h"

namespace laptime {
namespace {

struct OpenRecording {
  explicit OpenRecording(const std::string& path) : recording(path), summary(summarize(recording)) {}

  Recording recording;
  Summary summary;
};

// NumPy takes the values over without a copy.
template <typename Number>
nb::object to_array(std::vector<Number> values) {
  auto* kept = new std::vector<Number>(std::move(values));
  const nb::capsule owner(kept, [](void* vector) noexcept { delete static_cast<std::vector<Number>*>(vector); });
  return nb::ndarray<nb::numpy, Number>(kept->data(), {kept->size()}, owner).cast();
}

nb::list to_texts(const std::vector<std::string>& texts) { return to_list(texts, to_python_text); }

nb::dict to_columns(Frame frame) {
  nb::dict columns;
  for (FrameColumn& column : frame) {
    const nb::str name = to_python_text(column.name);
    if (auto* labels = std::get_if<Labels>(&column.data)) {
      columns[name] = nb::make_tuple(to_texts(labels->values), to_array(std::move(labels->indices)));
    } else {
      columns[name] = to_array(std::move(std::get<Numbers>(column.data)));
    }
  }
  return columns;
}

nb::dict to_dict(const ReportText& text) {
  nb::dict parts;
  parts["heading"] = to_texts(text.heading);
  parts["columns"] = to_texts(text.columns);
  parts["rows"] = to_list(text.rows, to_texts);
  parts["alerts"] = to_texts(text.alerts);
  parts["footnotes"] = to_texts(text.footnotes);
  return parts;
}

nb::tuple to_json_and_rows(const std::vector<CatalogEntry>& entries) {
  return nb::make_tuple(to_python_text(catalog_json(entries)), to_list(catalog_rows(entries), to_texts));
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
      .def("laps",
           [](const OpenRecording& self) { return to_columns(without_gil([&] { return laps_frame(self.summary); })); })
      .def("samples", [](const OpenRecording& self) {
        return to_columns(without_gil([&] { return samples_frame(self.recording); }));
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
}

}  // namespace laptime
