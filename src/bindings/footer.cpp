#include <nanobind/stl/string_view.h>

#include "advice/advise.h"
#include "advice/rules.h"
#include "bindings/convert.h"
#include "formats/bench_file.h"
#include "laps/recorder.h"
#include "views/findings_view.h"

namespace laptime {
namespace {

using nb::literals::operator""_a;

// What is known of a cell at its end, without reading a file.
struct EndedCell {
  Measures measures;
  bool succeeded = false;

  double wall_s() const { return measures[Measure::kWall].value_or(0); }
};

nb::object end_cell(LapId id, std::string_view status) {
  const auto ended = Recorder::instance().end(id, status);
  say_messages();
  if (!ended) return nb::none();
  EndedCell cell{.succeeded = status == lap_status::kOk};
  cell.measures.set(Measure::kWall, to_seconds(ended->wall));
  cell.measures.set(Measure::kCpu, to_seconds(ended->cpu));
  cell.measures.set(Measure::kPeakMemory, ended->peak.bytes, ended->peak.is_estimate);
  return nb::cast(cell);
}

advice::Scene scene_of(const EndedCell& cell, const Trail& trail) {
  const auto known = [](std::int64_t value, double scale) {
    return value != kUnknownPulse ? Figure(static_cast<double>(value) * scale) : std::nullopt;
  };
  advice::Scene scene{.wall_s = cell.wall_s(),
                      .cpus = known(trail.millicpus, 1e-3),
                      .memory_limit_bytes = known(trail.memory_limit_bytes, 1),
                      .peak_memory_bytes = cell.measures[Measure::kPeakMemory]};
  for (const Pulse& pulse : trail.pulses()) scene.moments.push_back({to_seconds(pulse.time), pulse.signals});
  return scene;
}

std::vector<Finding> from_profile(const OpenRecording& open) {
  const Json ceilings = kept_ceilings(open.summary.header.host);
  return advise_last_cell({.recording = &open.recording, .summary = &open.summary, .ceilings = &ceilings});
}

// None for a cell that was quick, unless it has just become so. `profiled` is the recording, if it has the cell's
// profile.
nb::object footer_of(advice::Reruns& reruns, const EndedCell& cell, const nb::str& name, const nb::str& id,
                     const nb::str& source, double noticeable_s, const OpenRecording* profiled) {
  if (std::isinf(noticeable_s)) return nb::none();
  const bool is_noticeable = cell.wall_s() >= noticeable_s;
  const Trail trail = is_noticeable ? Recorder::instance().trail() : Trail();
  std::vector<Finding> findings;
  if (is_noticeable)
    findings = profiled != nullptr ? from_profile(*profiled) : advice::apply_rules(scene_of(cell, trail));
  const Finding* top = findings.empty() ? nullptr : findings.data();
  const std::string code = from_python_text(source);
  const auto gain = cell.succeeded
                        ? reruns.note({from_python_text(name), from_python_text(id), code, cell.wall_s()}, top)
                        : std::nullopt;
  if (!is_noticeable && !gain) return nb::none();
  Twin footer = cell_footer(cell.measures, is_noticeable ? trail : Recorder::instance().trail());
  if (gain) add_gain(*gain, footer);
  if (top != nullptr) add_finding(*top, footer);
  return to_bundle(footer);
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
  nb::class_<advice::Reruns>(module, "Footers")
      .def(nb::init<>())
      .def("of", footer_of, "cell"_a, "name"_a, "id"_a, "source"_a, "noticeable_s"_a, "profiled"_a.none());
}

}  // namespace laptime
