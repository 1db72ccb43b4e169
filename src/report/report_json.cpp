#include "report/report_json.h"

#include "analysis/laps/lap_tables.h"
#include "analysis/memory/memory_tables.h"
#include "analysis/profile/profile_tables.h"
#include "analysis/result_tables.h"
#include "analysis/steps/all_steps.h"
#include "base/units.h"
#include "report/roofline_view.h"
#include "report/stacks_view.h"
#include "table/table_json.h"

namespace laptime::inline report {
namespace {

constexpr int kReportSchema = 1;

Json death_json(const std::optional<Death>& death) {
  if (!death) return nullptr;
  Json memory = Json::array();
  for (const double bytes : death->memory_bytes) memory.push_back(whole_or_null(bytes));
  Json holders = Json::array();
  for (const auto& [file, line, code, bytes, is_growth] : death->holders)
    holders.push_back({{"file", file},
                       {"line", line},
                       {"code", code.empty() ? Json() : Json(code)},
                       {"bytes", whole_or_null(bytes)}});
  Json cause;
  if (death->cause == Death::Cause::kOutOfMemory) cause = "out-of-memory";
  if (death->cause == Death::Cause::kProbablyOutOfMemory) cause = "near-memory-limit";
  return {{"lap", or_null(death->lap)},
          {"rank", or_null(death->rank)},
          {"cause", cause},
          {"memory_bytes", memory},
          {"holders", holders},
          {"stack", death->stack.empty() ? Json() : rows_json(frames_table(death->stack))}};
}

Json memory_json(const OpenRecording& opened) {
  const MemoryUse& use = opened.summary.memory;
  const bool has_other_framework = std::ranges::any_of(
      opened.model().operators, [](const OperatorUse& one) { return !one.name.starts_with("aten::"); });
  Json object = row_json(memory_parts_table(opened.memory(), has_other_framework), 0);
  object.update({{"unreclaimable_bytes", whole_or_null(use.unreclaimable)},
                 {"mapped_file_bytes", whole_or_null(use.mapped_files)},
                 {"tmpfs_bytes", whole_or_null(use.tmpfs)}});
  return object;
}

Json tracing_json(const CallSummary& calls) {
  if (calls.functions.empty()) return nullptr;
  return {{"calls", calls.calls},
          {"threads", calls.threads},
          {"processes", calls.processes},
          {"overhead_s", or_null(calls.overhead_s)},
          {"filters", calls.filters}};
}

Json profile_json(const SampleSummary& profile) {
  if (profile.sources.empty()) return nullptr;
  Json object{{"sources", profile.sources},
              {"samples", profile.samples},
              {"threads", profile.threads},
              {"processes", profile.processes}};
  for (std::size_t state = 0; state < kSampleStates; ++state)
    object[kStateKeys[state]] = to_seconds(profile.times[state]);
  object["unsampled_s"] = or_null(to_seconds(profile.unsampled));
  object["overhead_s"] = or_null(to_seconds(profile.overhead));
  return object;
}

Json stack_sampling_json(const MonitoredLines& lines) {
  const SampleSummary& samples = lines.outside_profiles.samples;
  if (samples.samples == 0) return nullptr;
  return {{"samples", samples.samples},
          {"torn", lines.torn},
          {"threads", samples.threads},
          {"processes", samples.processes}};
}

Json job_json(const ParallelJob& job) {
  if (job.ranks.empty()) return nullptr;
  return {{"size", or_null(job.size)}, {"missing_ranks", job.missing}, {"restarts", job.restarts}};
}

Json all_but_tables(const OpenRecording& opened, const MeasuredRoofs& roofs) {
  const Summary& summary = opened.summary;
  const Header& header = summary.header;
  const std::optional<Roofline> roofline = roofline_of(opened.model(), roofs);
  const auto throughput = throughput_of(number_steps(opened.recording), summary, opened.model(), roofs);
  return {{"schema", kReportSchema},
          {"recording",
           {{"path", header.path},
            {"title", header.title},
            {"host", header.host},
            {"started", header.started_wall != 0 ? Json(format_utc_time(header.started_wall)) : Json()},
            {"status", or_null(summary.status)},
            {"interval_s", or_null(header.interval_s)}}},
          {"exit", {{"code", or_null(summary.exit.code)}, {"signal", or_null(summary.exit.signal)}}},
          {"limits",
           {{"cpus", or_null(summary.job_cpus)}, {"memory_bytes", whole_or_null(summary.job_memory_limit_bytes)}}},
          {"total", row_json(total_table(summary), 0)},
          {"job", job_json(summary.job)},
          {"profile", profile_json(opened.model().samples)},
          {"throughput", throughput ? row_json(throughput_table(*throughput), 0) : Json()},
          {"stack_sampling", stack_sampling_json(opened.monitored())},
          {"tracing", tracing_json(opened.all_calls())},
          {"memory", memory_json(opened)},
          {"energy_sources", summary.energy_sources},
          {"death", death_json(summary.death)},
          {"lost", summary.lost},
          {"roofline", roofline ? roofline_json(*roofline) : Json()}};
}

}  // namespace

void write_report_json(const OpenRecording& opened, const MeasuredRoofs& roofs, const Json& benchmark,
                       const TextSink& write) {
  Json report = all_but_tables(opened, roofs);
  report["benchmark"] = benchmark;
  for (const ResultTable& table : result_tables()) {
    if (table.is_in_report && table.name != "laps") report[table.name] = rows_json(table.make(opened));
  }
  std::string text = dump(report);
  text.back() = ',';
  text += "\"laps\":[";
  // In batches, since a million laps as one document would take gigabytes.
  constexpr std::size_t kBatch = 256;
  const std::span<const Lap> laps = opened.summary.laps;
  for (std::size_t first = 0; first < laps.size(); first += kBatch) {
    const Table batch = laps_table(laps.subspan(first, std::min(kBatch, laps.size() - first)));
    for (std::size_t row = 0; row < batch.rows(); ++row)
      text.append(first + row > 0 ? "," : "").append(dump(row_json(batch, row)));
    write(std::exchange(text, {}));
  }
  write(text + "]}");
}

}  // namespace laptime::inline report
