#include "report/laps_view.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "analysis/stacks/waits.h"
#include "base/text.h"
#include "base/units.h"
#include "format/tables.h"
#include "report/footer.h"
#include "report/gpu_text.h"
#include "report/job_text.h"
#include "report/lap_rows.h"
#include "report/measure_columns.h"
#include "report/memory_text.h"
#include "report/sparkline.h"

namespace laptime::inline report {
namespace {

constexpr std::size_t kMostRowsShown = 100;
constexpr std::size_t kLongestCode = 1000;

std::vector<std::string> heading_of(const Summary& summary) {
  const Header& header = summary.header;
  std::vector<std::string> facts{printable(header.title), printable(header.host),
                                 header.started_wall != 0 ? format_local_time(header.started_wall) : "",
                                 describe_ending(summary.status, summary.exit, header.imported)};
  std::erase(facts, "");
  std::vector<std::string> lines{fmt::format("{}", fmt::join(facts, " · "))};
  if (summary.cpus) {
    lines.push_back(fmt::format("Limits{}: {:g} CPU{} ({}), {} ({})",
                                summary.hosts > 1 ? " of " + printable(header.host) : "", *summary.cpus,
                                summary.cpus == 1 ? "" : "s", printable(summary.cpus_source),
                                format_bytes(summary.memory_limit_bytes), printable(summary.memory_source)));
  }
  if (auto memory =
          describe_memory_use(summary.memory, summary.total[Measure::kPeakMemory], summary.memory_limit_bytes))
    lines.push_back(std::move(*memory));
  if (const std::string job = describe_job(summary); !job.empty()) lines.push_back(job);
  std::map<std::string, std::int64_t> kinds;
  for (const RecordedGpu& gpu : summary.gpus) {
    const std::string kind =
        fmt::format("{}, {}{}", printable(gpu.name), format_bytes(gpu.memory_bytes), gpu.was_held ? "" : ", not used");
    if (summary.hosts > 1 || !gpu.was_held) {
      ++kinds[kind];
    } else {
      lines.push_back(fmt::format("gpu{}: {}", gpu.index, kind));
    }
  }
  for (const auto& [kind, count] : kinds) lines.push_back(fmt::format("{}: {}", count_of(count, "GPU"), kind));
  return lines;
}

std::vector<std::string> alerts_of(const Summary& summary) {
  std::vector<std::string> lines;
  if (summary.death) lines.push_back(describe_death(summary));
  std::ranges::move(job_alerts(summary), std::back_inserter(lines));
  for (const RecordedNote& note : summary.notes) {
    if (note.fault) lines.push_back(printable(fmt::format("{}; {}", note.detail, note.remedy)));
  }
  std::vector<std::string> losses;
  for (auto [what, count] : summary.lost) {
    std::string words = printable(what);
    std::ranges::replace(words, '_', ' ');
    // An unfinished file is what a death looks like.
    const bool is_told =
        (summary.death && what == "unfinished_files") || is_loss_of_ranks(what) || what == "profile_ends";
    if (what == "profile_ends") {
      lines.push_back(
          fmt::format("The profile lacks the last moments of {} that ended abruptly, as a pool's workers do.",
                      count_of(count, "process")));
    }
    if (!is_told) losses.push_back(fmt::format("{}: {}", words, count));
  }
  if (!losses.empty()) lines.push_back(fmt::format("Part of the recording is lost ({}).", fmt::join(losses, ", ")));
  return lines;
}

// Empty where the row's label shows it all.
std::string code_of(const Lap& lap, std::size_t most_bytes) {
  const std::string_view code = trim(lap.source.value_or(""));
  if (code == first_line_of(code)) return "";
  std::string lines;
  for (const std::string_view line : split(truncate_utf8(code, most_bytes), '\n')) lines += printable(line) + '\n';
  lines.pop_back();
  return lines + (code.size() > most_bytes ? "…" : "");
}

// For the longest laps, what has no column.
void add_gpu_footnotes(std::vector<std::pair<std::string, const Measures*>> laps, Section& text) {
  constexpr int kMostOfAKind = 4;
  std::ranges::stable_sort(laps, std::greater(), [](const auto& lap) { return (*lap.second)[Measure::kWall]; });
  int queues = 0;
  int activities = 0;
  for (const auto& [name, measures] : laps) {
    if (const std::string words = describe_gpu_queue(*measures); !words.empty() && queues++ < kMostOfAKind)
      text.footnote(fmt::format("{} took {}, {}.", name, format_seconds((*measures)[Measure::kWall]), words));
  }
  if (queues > 1)
    text.footnote(
        "Queued work counts for the lap that queued it and for one that waits, so rows can add up to more than the "
        "whole.");
  for (const auto& [name, measures] : laps) {
    if (const std::string words = describe_gpu_activity(*measures); !words.empty() && activities++ < kMostOfAKind)
      text.footnote(fmt::format("GPU activity in {}: {}.", name, words));
  }
}

void add_footnotes(const Summary& summary, Section& text) {
  if (text.table.has_estimates()) text.footnote("~ marks an estimate.");
  const bool has_unknowns = text.table.has_unknowns();
  if (summary.paused_s > 0.05) {
    text.footnote(fmt::format("Starting and stopping the framework's profiler took {}, which is taken off the times.",
                              format_seconds(summary.paused_s)));
  }
  if (const auto gpus = std::ranges::count(summary.gpus, true, &RecordedGpu::was_held);
      gpus > 1 && summary.job.ranks.size() < 2)
    text.footnote(fmt::format("\"GPU\" is the mean of {} GPUs, and their memory is added up.", gpus));
  if (text.table.find("on GPU") != nullptr) {
    const bool has_tensors = text.table.find("tensors") != nullptr;
    text.footnote(fmt::format(
        "{}\"on GPU\" is all the memory in use there, with caches and other programs.{}",
        has_tensors ? "\"tensors\" is the peak of the program's tensors, and " : "",
        has_unknowns ? " The GPU's sensors are too slow for a lap of under a second, and on some GPUs under five."
                     : ""));
  }
  if (!summary.energy_sources.empty()) {
    text.footnote(fmt::format("Energy is that of whole devices ({}), with other programs' share.",
                              fmt::join(summary.energy_sources, ", ")));
    if (summary.job.ranks.size() > 1) text.notes.back().text += " Ranks that share a device get equal parts of it.";
  }
  if (summary.header.imported) {
    if (has_unknowns) text.footnote("– is not in the imported files.");
  } else if (has_unknowns) {
    text.footnote("– is unknown; `laptime doctor` says what can't be measured here.");
  } else if (summary.energy_sources.empty()) {
    text.footnote("Energy was not measured; `laptime doctor` says why.");
  }
}

}  // namespace

Section laps_section(const Summary& summary) {
  Section text{.heading = heading_of(summary), .ends_with_total = true};
  for (std::string& line : alerts_of(summary)) text.alert(std::move(line));
  const std::vector<MeasureColumn> columns = choose_columns(summary);
  text.table = with_columns({"lap"}, columns);
  const auto [rows, left_out] = group_laps(summary, kMostRowsShown);
  for (const LapRow& row : rows) {
    add_row({label_of(row)}, row.measures, columns, text.table);
    text.code.push_back(code_of(*row.first, kLongestCode));
  }
  add_row({"total"}, summary.total, columns, text.table);
  text.note_left_out(left_out, "shorter rows");
  if (const OptionalDouble waited = summary.total[Measure::kRunQueueWait];
      is_long_wait(waited.value_or(0), summary.total[Measure::kWall].value_or(0))) {
    text.footnote(fmt::format("Threads waited {} for a core: there are too many, or other programs hold the cores.",
                              format_seconds(waited)));
  }
  if (std::ranges::any_of(rows, [](const LapRow& row) { return row.ranks.size() > 1; }))
    text.footnote("On several ranks, wall is their mean, peak their highest, and the rest their sum.");
  if (std::ranges::any_of(rows, &LapRow::overlap))
    text.footnote("Where a row's runs overlap, its wall is the time in which any of them ran.");
  std::vector<std::pair<std::string, const Measures*>> named;
  named.reserve(rows.size());
  for (const LapRow& row : rows) named.emplace_back(printable(row.first->name.value_or(kLostName)), &row.measures);
  if (rows.empty()) named.emplace_back("total", &summary.total);
  add_gpu_footnotes(std::move(named), text);
  add_footnotes(summary, text);
  return text;
}

Section history_section(const Summary& summary, std::span<const NumberedCell> cells, bool by_number) {
  std::vector<NumberedCell> shown(cells.begin(), cells.end());
  std::erase_if(shown, [](const NumberedCell& cell) { return cell.lap->status == lap_status::kRunning; });
  Section text{.shows_code = true};
  if (shown.size() > kMostRowsShown) {
    text.footnote(
        fmt::format("{} earlier cells are left out; give a range to see them.", shown.size() - kMostRowsShown));
    shown.erase(shown.begin(), shown.end() - kMostRowsShown);
  }
  const std::vector<MeasureColumn> columns = choose_columns(summary);
  text.table = with_columns({"cell", "started"}, columns);
  std::vector<std::pair<std::string, const Measures*>> named;
  for (const auto& [number, lap] : shown) {
    named.emplace_back(printable(lap->name.value_or(kLostName)), &lap->measures);
    LapRow row{.first = lap, .runs = 1};
    if (const auto status = lap->status.value_or(lap_status::kOk); status != lap_status::kOk)
      row.other_statuses[status] = 1;
    const bool show_number = by_number && !lap->name.value_or("").starts_with("cell[");
    const Nanos started = summary.header.started_wall + std::llround(lap->start_s * kSecond);
    add_row({(show_number ? fmt::format("{}: ", number) : "") + label_of(row), format_local_time(started, "%H:%M:%S")},
            lap->measures, columns, text.table);
    text.code.push_back(code_of(*lap, shown.size() == 1 ? 20 * kLongestCode : kLongestCode));
  }
  add_gpu_footnotes(std::move(named), text);
  if (!shown.empty()) add_footnotes(summary, text);
  return text;
}

std::string describe_ending(std::optional<std::string_view> status, const Exit& exit, bool imported) {
  if (imported) return "imported";
  if (exit.code || exit.signal) return describe_exit(exit);
  if (status == lap_status::kOk) return "finished";
  return printable(status.value_or("ending unknown"));
}

std::string describe_cost(const Measures& measures) {
  const auto cell = [&](std::string_view title) { return measure_column(title).text(measures); };
  std::string line = fmt::format("{}, {} cores, peak {}", cell("wall"), cell("cores"), cell("peak"));
  if (measures[Measure::kGpuBusy] > 0 || measures[Measure::kGpuPeakMemory] > 0) {
    if (measures[Measure::kGpuBusy]) line += ", GPU " + cell("GPU");
    if (measures[Measure::kGpuPeakTensors]) line += ", tensors " + cell("tensors");
  }
  if (measures[Measure::kEnergy]) line += ", " + cell("energy");
  return line;
}

std::string describe_death(const Summary& summary) {
  if (!summary.death) return "";
  const Death& death = *summary.death;
  std::string line = "The process died outside any lap";
  if (death.lap) {
    line = fmt::format("{}{}{} died after {}", printable(*death.lap),
                       death.first_line.empty() ? "" : fmt::format(" ({})", death.first_line),
                       death.rank && summary.job.ranks.size() > 1 ? " of " + name_in(summary.job, {*death.rank}) : "",
                       format_seconds(death.wall_s));
  }
  if (death.cause == Death::Cause::kOutOfMemory) line += ": it ran out of memory";
  if (death.cause == Death::Cause::kProbablyOutOfMemory) line += ", probably out of memory";
  if (!death.stack.empty())
    line += ". The last sample of its stack, a moment earlier, was at " + describe_place(death.stack);
  for (std::size_t index = 0; index < std::min<std::size_t>(death.holders.size(), 3); ++index) {
    const auto& [file, number, code, bytes, is_growth] = death.holders[index];
    line += printable(fmt::format("{}ine {} of {}{} {} ~{}", index == 0 ? ". L" : ", l", number,
                                  file.substr(file.rfind('/') + 1),
                                  code.empty() ? "" : fmt::format(" ({})", clipped(code, 60)),
                                  is_growth ? "had added" : "held", format_bytes(bytes)));
  }
  if (death.memory_bytes.empty()) return line + ".";
  const double top = std::ranges::max(death.memory_bytes);
  // Against the limit only where that is the story; else the curve would be flat.
  const double scale =
      death.cause != Death::Cause::kUnknown ? std::max(top, summary.memory_limit_bytes.value_or(0)) : top;
  return fmt::format("{}. Memory went from {} {} to {}, of {} allowed.", line, format_bytes(death.memory_bytes.front()),
                     sparkline(death.memory_bytes, scale), format_bytes(death.memory_bytes.back()),
                     format_bytes(summary.memory_limit_bytes));
}

}  // namespace laptime::inline report
