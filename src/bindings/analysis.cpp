#include <fmt/format.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "analysis/event_tables.h"
#include "analysis/laps/cells.h"
#include "analysis/laps/profiles.h"
#include "analysis/result_tables.h"
#include "bindings/convert.h"
#include "format/folder.h"
#include "report/catalog_view.h"
#include "report/diff_view.h"
#include "report/laps_view.h"
#include "report/memory_view.h"
#include "report/report.h"
#include "report/report_json.h"
#include "report/timeline_view.h"
#include "tools/bench/bench_file.h"
#include "tools/bench/bench_view.h"
#include "tools/bench/ceilings.h"

namespace laptime::inline bindings {
namespace {

using nb::literals::operator""_a;

nb::tuple to_json_and_rows(const std::vector<CatalogEntry>& entries) {
  return nb::make_tuple(to_python_text(catalog_json(entries)), to_document({catalog_section(entries)}));
}

Document diff_document(const std::string& heading, const std::vector<LapDiff>& comparisons,
                       std::span<const LineDiff> lines) {
  Document document{diff_section(heading, comparisons)};
  append(document, {memory_diff_section(lines)});
  return document;
}

nb::tuple to_json_and_text(const std::string& heading, const std::vector<LapDiff>& comparisons,
                           const std::vector<LineDiff>& lines) {
  return nb::make_tuple(to_python_text(diff_json(comparisons, lines)),
                        to_document(diff_document(heading, comparisons, lines)));
}

// The JSON, the document, the verdict in words, and whether it has passed.
nb::tuple gate(const OpenRecording& before, const OpenRecording& after, double threshold) {
  const std::vector<LapDiff> comparisons = compare_recordings(before.summary, after.summary);
  const std::vector<Regression> regressions = find_regressions(comparisons, threshold);
  // A run that broke off early would pass for a fast one.
  const Summary& later = after.summary;
  const bool has_failed = later.status && later.status != lap_status::kOk && later.status != before.summary.status;
  const std::string verdict = has_failed
                                  ? fmt::format("{} did not end as the run before did ({})", after.recording.path(),
                                                describe_ending(later.status, later.exit, false))
                                  : describe_regressions(regressions, threshold);
  const std::vector<LineDiff> lines = compare_memory(before.memory(), after.memory());
  return nb::make_tuple(
      to_python_text(diff_json(comparisons, lines, &regressions)),
      to_document(diff_document(before.recording.path() + " → " + after.recording.path(), comparisons, lines)),
      to_python_text(verdict), regressions.empty() && !has_failed);
}

nb::dict table_of(const OpenRecording& self, const nb::str& table) {
  const ResultTable& entry = result_table(from_python_text(table));
  return to_columns(without_gil([&] { return flattened(entry.make(self)); }));
}

// Those in the file `machine`, else those that are kept for the recording's host.
MeasuredRoofs roofs_of(const OpenRecording& self, nb::handle machine) {
  return machine.is_none() ? self.roofs() : measured_roofs(read_ceilings(from_python_path(machine)));
}

TimeRange cells_range(const OpenRecording& self, const std::string& cells) {
  const Window window = window_of_cells(self.recording, self.summary, cells);
  return cells.empty() ? TimeRange() : std::pair(window.from, window.to);
}

// From two readings of this host's monotonic clock.
TimeRange clock_range(const OpenRecording& self, Nanos from, Nanos to) {
  const Stream* owner = self.recording.owner();
  if (owner == nullptr) return std::nullopt;
  return std::pair(self.recording.since_start(*owner, from), self.recording.since_start(*owner, to));
}

nb::str json_of(const OpenRecording& self, nb::handle machine) {
  std::string text;
  without_gil([&, roofs = roofs_of(self, machine)] {
    write_report_json(self, roofs, result_in(self.recording), [&](std::string_view piece) { text += piece; });
  });
  return to_python_text(text);
}

void write_json(const OpenRecording& self, const nb::callable& write, nb::handle machine) {
  write_report_json(self, roofs_of(self, machine), result_in(self.recording),
                    [&](std::string_view piece) { write(nb::bytes(piece.data(), piece.size())); });
}

std::optional<Window> window_if_any(const TimeRange& range) {
  return range ? std::optional(window_of(range)) : std::nullopt;
}

// An imported benchmark takes the report's place.
nb::object report_of(const OpenRecording& self, nb::handle machine, bool for_page) {
  return to_document(without_gil([&, roofs = roofs_of(self, machine)] {
    const Document benchmark = bench_sections(result_in(self.recording));
    return benchmark.empty() ? build_report(self, roofs, for_page ? ReportFor::kPage : ReportFor::kScreen) : benchmark;
  }));
}

template <Document (*Sections)(const OpenRecording&, const std::optional<Window>&, const MeasuredRoofs&)>
nb::object part_of_profile(const OpenRecording& self, const TimeRange& range, nb::handle machine) {
  return to_document(
      without_gil([&, roofs = roofs_of(self, machine)] { return Sections(self, window_if_any(range), roofs); }));
}

nb::list profiles_of(const OpenRecording& self) {
  return to_list(profiled_ranges(self.recording, self.summary), [](const ProfiledRange& one) {
    return nb::make_tuple(to_python_text(one.cells), nb::make_tuple(one.window.from, one.window.to));
  });
}

// Each has its name, whether it is exported without rows (None if it never is), and whether it holds code.
nb::list list_tables() {
  return to_list(result_tables(), [](const ResultTable& table) {
    const bool is_exported = table.exported != ResultTable::Export::kNever;
    return nb::make_tuple(
        std::string(table.name),
        is_exported ? nb::object(nb::bool_(table.exported == ResultTable::Export::kAlways)) : nb::none(),
        table.holds_code);
  });
}

nb::object timeline(const OpenRecording& self, const std::string& cells, const std::vector<std::string>& metrics,
                    const std::string& level, bool fold_idle, std::optional<double> window_s,
                    std::optional<std::size_t> count_from, std::size_t most_values, const std::string& host) {
  const TimelineRequest request{{cells, count_from}, metrics, level, fold_idle, window_s, most_values, host};
  return to_document(without_gil([&] {
    const std::array levels{make_timeline(self.recording, self.summary, request)};
    return Document{{.charts = {timeline_chart(levels, most_values)}}};
  }));
}

void bind_recording(nb::module_& module) {
  nb::class_<OpenRecording>(module, "Recording")
      .def("__init__",
           [](OpenRecording* self, nb::handle path) {
             without_gil([self, name = from_python_path(path)] { new (self) OpenRecording(name, kept_roofs); });
           })
      .def("json", json_of, "machine"_a = nb::none())
      .def("write_json", write_json, "write"_a, "machine"_a = nb::none())
      .def("report", report_of, "machine"_a = nb::none(), "for_page"_a = false)
      .def("laps", [](const OpenRecording& self) { return to_document({laps_section(self.summary)}); })
      .def("history",
           [](const OpenRecording& self, const std::string& cells) {
             return to_document({history_section(self.summary, choose_cells(self.summary, {cells, std::nullopt}),
                                                 /*by_number=*/false)});
           })
      .def(
          "calls",
          [](const OpenRecording& self, const TimeRange& range) {
            return to_document(without_gil([&] { return calls_sections(self, window_if_any(range)); }));
          },
          "range"_a.none())
      .def("profile", part_of_profile<profile_sections>, "range"_a.none(), "machine"_a = nb::none())
      .def(
          "memory",
          [](const OpenRecording& self, const TimeRange& range) {
            return to_document(without_gil([&] { return memory_sections(self, window_if_any(range)); }));
          },
          "range"_a.none())
      .def("roofline", part_of_profile<roofline_sections>, "range"_a.none(), "machine"_a = nb::none())
      .def("ranks",
           [](const OpenRecording& self) { return to_document(without_gil([&] { return ranks_sections(self); })); })
      .def("cells_range", cells_range)
      .def("clock_range", clock_range)
      .def("profiles", profiles_of)
      .def("timeline", timeline, "cells"_a = "", "metrics"_a = std::vector<std::string>(), "level"_a = "",
           "fold_idle"_a = true, "window_s"_a = nb::none(), "count_from"_a = nb::none(),
           "most_values"_a = TimelineRequest().most_values, "host"_a = "")
      .def("table", table_of)
      .def("slices",
           [](const OpenRecording& self, const std::set<std::string>& only) {
             return to_columns(without_gil([&] { return slices_table(self.store(), only); }));
           })
      .def("gate", gate)
      .def("diff_laps",
           [](const OpenRecording& self, const std::string& before, const std::string& after) {
             const LapDiff comparison = compare_laps(self.summary, before, after);
             const auto memory_of = [&](const std::string& lap) {
               return self.memory_in(window_of_lap(self.summary, lap));
             };
             return to_json_and_text(comparison.name, {comparison},
                                     compare_memory(memory_of(before), memory_of(after)));
           })
      .def("diff", [](const OpenRecording& self, const OpenRecording& after) {
        return to_json_and_text(self.recording.path() + " → " + after.recording.path(),
                                compare_recordings(self.summary, after.summary),
                                compare_memory(self.memory(), after.memory()));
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
  module.def("take_post_mortem", [](nb::handle notebook) -> nb::object {
    const auto recording = take_unfinished(default_folder(), from_python_path(notebook));
    const auto post_mortem = recording ? post_mortem_in(*recording) : std::nullopt;
    return post_mortem ? nb::object(to_python_text(*post_mortem)) : nb::none();
  });
}

}  // namespace

void bind_analysis(nb::module_& module) {
  bind_recording(module);
  bind_catalog(module);
  bind_rendering(module);
  module.def("tables", list_tables);
  module.def("only_asks_laptime", [](const nb::str& source) { return only_asks_laptime(from_python_text(source)); });
}

}  // namespace laptime::inline bindings
