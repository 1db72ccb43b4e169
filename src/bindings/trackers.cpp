// `laptime.metric`, and the figures for experiment trackers.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include "bindings/bindings.h"
#include "bindings/convert.h"
#include "collect/session/metric_log.h"
#include "collect/session/recorder.h"
#include "format/rows.h"
#include "format/step_tables.h"
#include "io/trackers/tracked_figures.h"

namespace laptime::inline bindings {
namespace {

nb::list to_points(const std::vector<TrackedPoint>& points) {
  return to_list(points, [](const TrackedPoint& point) {
    return nb::make_tuple(to_python_text(point.key), point.wall_time, point.step, point.value);
  });
}

nb::bytes to_records(const nb::list& points, bool begins_file) {
  std::vector<TrackedPoint> all;
  for (const nb::handle point : points)
    all.push_back({nb::cast<std::string>(point[0]), nb::cast<Nanos>(point[1]), nb::cast<std::int64_t>(point[2]),
                   nb::cast<double>(point[3])});
  const std::string records = tensorboard_records(all, begins_file);
  return nb::bytes(records.data(), records.size());
}

}  // namespace

void bind_trackers(nb::module_& module) {
  module.attr("LONGEST_METRIC_NAME") = kLongestMetricName;
  module.def("is_recording", [] { return Recorder::instance().is_recording(); });
  module.def("add_metric",
             [](const nb::str& name, double value) { MetricLog::instance().add(from_python_text(name), value); });
  module.def("note_tracked_run", [](const std::string& tracker) {
    Recorder::instance().add_rows(
        [&](RowSink& file) { file.add_row(tables::tracked_runs(), monotonic_now(), {tracker}); });
  });
  module.def("tensorboard_records", to_records);
  nb::borrow<nb::class_<OpenRecording>>(nb::type<OpenRecording>())
      .def_prop_ro("end_ns", [](const OpenRecording& self) { return self.store().end(); })
      .def(
          "tracked_series",
          [](const OpenRecording& self, const TimeRange& range) {
            return to_points(without_gil([&] { return tracked_series(self, window_of(range)); }));
          },
          nb::arg().none())
      .def(
          "tracked_summary",
          [](const OpenRecording& self, const TimeRange& part) {
            return to_points(without_gil(
                [&] { return tracked_summary(self, part ? std::optional(window_of(part)) : std::nullopt); }));
          },
          nb::arg().none())
      .def("was_tracked", [](const OpenRecording& self, const std::string& tracker) {
        bool is_found = false;
        for (const auto& stream : self.recording.streams())
          for_each_row(*stream, tables::tracked_runs(),
                       [&](const Row& row) { is_found |= row.text("tracker") == tracker; });
        return is_found;
      });
}

}  // namespace laptime::inline bindings
