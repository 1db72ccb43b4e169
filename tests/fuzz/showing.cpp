#include "analysis/result_tables.h"
#include "analysis/workloads/recorded_work.h"
#include "fuzz.h"
#include "io/csv/csv.h"
#include "io/exporter.h"
#include "io/trackers/tracked_figures.h"
#include "report/diff_view.h"
#include "report/report.h"
#include "report/report_json.h"
#include "report/stacks_view.h"
#include "report/top_view.h"
#include "tools/bench/bench_file.h"
#include "tools/bench/bench_view.h"
#include "tools/bench/comparison_view.h"
#include "tools/compat/jumper_report.h"
#include "tools/prediction/prediction_tables.h"
#include "tools/prediction/prediction_view.h"

namespace laptime::fuzz {
namespace {

void require_json(const std::string& text) {
  if (!Json::accept(text)) throw std::logic_error("no JSON: " + text);
}

void show_report(const OpenRecording& open) {
  std::string json;
  write_report_json(open, open.roofs(), {}, [&](std::string_view piece) { json += piece; });
  require_json(json);
  require_json(document_json(build_report(open, open.roofs(), ReportFor::kPage)));
}

void show_as_jumper(const JumperView& view) {
  to_records(jumper_history(view));
  for (const std::string& level : jumper_levels(view)) to_records(jumper_perfdata(view, level));
  jumper_report(view, "", "process");
}

}  // namespace

void show_recording(const std::string& path) {
  const OpenRecording open(path, kept_roofs);
  const Recording& recording = open.recording;
  const Summary& summary = open.summary;
  const std::string out = scratch() + "/export";
  unless_refused([&] { show_report(open); });
  unless_refused([&] { require_json(top_view(open).json); });
  unless_refused([&] { stacks_sections(last_stacks(recording, summary), summary); });
  unless_refused([&] { tensorboard_records(tracked_series(open, {}), /*begins_file=*/true); });
  unless_refused([&] { tracked_summary(open); });
  unless_refused([&] { show_as_jumper({&recording, &summary}); });
  unless_refused([&] { diff_section("", compare_recordings(summary, summary)); });
  unless_refused([&] { bench_sections(result_in(recording)); });
  for (const ResultTable& table : result_tables()) to_csv(flattened(table.make(open)));
  for (const Exporter& exporter : exporters()) {
    if (exporter.name == "otf2") continue;  // libotf2 is not instrumented
    unless_refused([&] { exporter.write(open.store(), {.path = out + std::string(exporter.name), .force = true}); });
  }
  unless_refused([&] { show_prediction(recorded_work(recording, summary, {}), {}, {}); });
}

void show_prediction(predict::Job job, const predict::Catalogue& catalogue, const predict::Model& model) {
  const std::array gpus{&catalogue.at("h100-sxm"), &catalogue.all().back()};
  const predict::Prediction prediction = predict_on(std::move(job), gpus, model, {});
  require_json(prediction_json(prediction));
  require_json(document_json(prediction_sections(prediction)));
}

void show_benchmarks(const std::vector<std::string>& paths) {
  const std::vector<bench::Named> results = read_results(paths);
  for (const bench::Named& named : results) bench_sections(named.result);
  const bench::Comparison comparison = bench::compare(results, {.ranks = {2, 64}});
  dump(comparison_json(comparison));
  comparison_sections(comparison);
}

}  // namespace laptime::fuzz
