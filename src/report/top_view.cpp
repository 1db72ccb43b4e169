#include "report/top_view.h"

#include <fmt/format.h>

#include <ranges>

#include "analysis/stacks/hang.h"
#include "analysis/stacks/last_stacks.h"
#include "analysis/stacks/present.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "report/findings_view.h"
#include "report/job_text.h"
#include "report/laps_view.h"
#include "report/lines_view.h"
#include "report/steps_view.h"
#include "table/table_json.h"

namespace laptime::inline report {
namespace {

constexpr std::size_t kMostTopRows = 8;

struct Titled {
  std::string_view key;
  const char* title;
  Unit unit = Unit::kNone;
};

// Without the columns that are wholly unknown.
Section titled_section(const Table& table, std::initializer_list<Titled> columns) {
  Section section;
  const std::size_t rows = std::min(table.rows(), kMostTopRows);
  for (const auto& [key, title, unit] : columns) {
    TableColumn shown(title, unit);
    bool is_known = false;
    for (std::size_t row = 0; row < rows; ++row) {
      const Cell cell = (*table.find(key))[row];
      is_known |= !cell.is_null();
      shown.append(unit != Unit::kNone ? cell : Cell(printable(cell_text(cell, unit))));
    }
    if (is_known || section.table.columns.empty()) section.table.columns.push_back(std::move(shown));
  }
  section.note_left_out(table.rows() - rows);
  return section;
}

// The innermost of the main program.
const Lap* running_lap(const Summary& summary) {
  const auto latest_first = summary.laps | std::views::reverse;
  const auto lap = std::ranges::find_if(
      latest_first, [](const Lap& one) { return one.status == lap_status::kRunning && one.main && !one.is_whole(); });
  return lap != latest_first.end() ? &*lap : nullptr;
}

Section opening_section(const Summary& summary, const Lap* lap, Nanos now) {
  const std::string job = describe_job(summary);
  Section section{.heading = {fmt::format("{} · {} · {}{}{}", printable(summary.header.title),
                                          describe_ending(summary.status, summary.exit, summary.header.imported),
                                          format_nanos(now), job.empty() ? "" : " · ", job)}};
  if (lap != nullptr) {
    const std::string code = first_line_of(lap->source.value_or(""));
    section.heading.push_back(fmt::format("{}{} has run for {}", clipped(lap->name.value_or(kLostName), 60),
                                          code.empty() ? "" : " (" + code + ")", format_nanos(lap->end - lap->start)));
  }
  if (summary.death) section.alert(describe_death(summary));
  for (std::string& alert : job_alerts(summary)) section.alert(std::move(alert));
  return section;
}

}  // namespace

TopView top_view(const OpenRecording& opened) {
  const Recording& recording = opened.recording;
  const Summary& summary = opened.summary;
  const Window recent = recent_window(recording);
  const Lap* lap = running_lap(summary);
  const LastStacks stacks = last_stacks(recording, summary);
  const Table hosts = present_hosts(recording, summary);
  const Table ranks = present_ranks(summary, stacks.snapshot);
  const MonitoredLines lines = summarize_monitored(recording, recent, /*whole=*/true);
  const auto throughput = throughput_of(number_steps(recording, recent), summary, ProfileSummary(), opened.roofs());
  std::vector<Finding> hang;
  for (Hang& one : find_hangs(recording, summary)) {
    if (hang.empty() && (one.lasts || !summary.header.live)) hang.push_back(std::move(one.finding));
  }

  Document document{opening_section(summary, lap, recent.to)};
  if (throughput) document.front().heading.push_back(printable(describe_throughput(*throughput)));
  append(document, findings_sections(hang, summary.has_cells()));
  append(document, {titled_section(hosts, {{"host", "host"},
                                           {"cpu_cores", "cores", Unit::kCores},
                                           {"memory_bytes", "memory", Unit::kBytes},
                                           {"read_bytes_per_s", "reads", Unit::kBytesPerSecond},
                                           {"write_bytes_per_s", "writes", Unit::kBytesPerSecond},
                                           {"gpu_busy_share", "GPU", Unit::kShare},
                                           {"gpu_memory_bytes", "on GPU", Unit::kBytes}})});
  Section hot = lines_section(lines, kMostTopRows - 2);
  hot.heading = {fmt::format("Slowest lines of the last {}", format_nanos(recent.to - recent.from))};
  hot.notes.clear();
  append(document, {hot});
  append(document, {titled_section(ranks, {{"place", "where"},
                                           {"rank", "rank"},
                                           {"host", "host"},
                                           {"status", "status"},
                                           {"cpu_cores", "cores", Unit::kCores},
                                           {"memory_bytes", "memory", Unit::kBytes}})});
  for (const std::string& note : stacks.snapshot.notes) document.back().footnote(printable(note));

  const Json json{{"status", or_null(summary.status)},
                  {"time_s", to_seconds(recent.to)},
                  {"lap", lap != nullptr ? or_null(lap->name.view()) : Json()},
                  {"hang", hang.empty() ? Json() : Json(hang.front().evidence)},
                  {"throughput", throughput ? row_json(throughput_table(*throughput), 0) : Json()},
                  {"hosts", rows_json(hosts)},
                  {"lines", rows_json(lines_table(SampleSummary(), lines, MemoryProfile()))},
                  {"ranks", rows_json(ranks)}};
  return {std::move(document), dump(json)};
}

}  // namespace laptime::inline report
