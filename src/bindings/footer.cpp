#include <nanobind/stl/string_view.h>

#include "bindings/convert.h"
#include "laps/recorder.h"
#include "views/cell_footers.h"

namespace laptime {
namespace {

using nb::literals::operator""_a;

nb::object end_cell(LapId id, std::string_view status) {
  const auto ended = Recorder::instance().end(id, status);
  say_messages();
  if (!ended) return nb::none();
  EndedCell cell{.succeeded = status == lap_status::kOk};
  cell.measures.set(Measure::kWall, to_seconds(ended->wall));
  cell.measures.set(Measure::kCpu, to_seconds(ended->cpu), ended->cpu_is_estimate);
  cell.measures.set(Measure::kPeakMemory, ended->peak.bytes, ended->peak.is_estimate);
  return nb::cast(cell);
}

nb::object footer_of(CellFooters& footers, const EndedCell& cell, const nb::str& name, const nb::str& id,
                     const nb::str& source, double noticeable_s, const OpenRecording* profiled) {
  const std::string code = from_python_text(source);
  const auto footer =
      footers.of(cell, {from_python_text(name), from_python_text(id), code, cell.wall_s()}, noticeable_s, profiled, [] {
        Trail trail = Recorder::instance().trail();
        trail.include_own_mapped_files();
        return trail;
      });
  return footer ? nb::object(to_bundle(*footer)) : nb::none();
}

nb::object warning() {
  const auto twin = memory_warning(Recorder::instance().trail());
  return twin ? nb::object(to_bundle(*twin)) : nb::none();
}

}  // namespace

void bind_footer(nb::module_& module) {
  const nb::class_<EndedCell> ended(module, "EndedCell");
  module.def("end_cell", end_cell);
  module.def("memory_warning", warning);
  nb::class_<CellFooters>(module, "Footers")
      .def(nb::init<>())
      .def("of", footer_of, "cell"_a, "name"_a, "id"_a, "source"_a, "noticeable_s"_a, "profiled"_a.none());
}

}  // namespace laptime
