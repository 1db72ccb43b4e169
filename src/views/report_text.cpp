#include "views/report_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>

#include "base/text.h"
#include "base/units.h"
#include "recording/tables.h"
#include "views/lap_rows.h"

namespace laptime {
namespace {

constexpr std::size_t kMostRowsShown = 100;
constexpr std::size_t kLongestCode = 1000;

using Format = std::string (*)(Figure);

std::string marked(const Measures& measures, Measure measure, Format format) {
  return (measures.is_estimate(measure) ? "~" : "") + format(measures[measure]);
}

// A measure per second of wall time.
std::string per_wall(const Measures& measures, Measure measure, double factor, int decimals, std::string_view unit) {
  const Figure value = measures[measure];
  const double wall = measures[Measure::kWall].value_or(0);
  if (!value || wall <= 0) return format_seconds(std::nullopt);
  return fmt::format("{}{:.{}f}{}", measures.is_estimate(measure) ? "~" : "", *value / wall * factor, decimals, unit);
}

struct TextColumn {
  std::string title;
  std::function<std::string(const Measures&)> cell;
};

std::vector<TextColumn> choose_columns(const Summary& summary) {
  const auto plain = [](Measure measure, Format format) {
    return [=](const Measures& measures) { return marked(measures, measure, format); };
  };
  std::vector<TextColumn> columns{
      {"wall", plain(Measure::kWall, format_seconds)},
      {"CPU", plain(Measure::kCpu, format_seconds)},
      {"cores", [](const Measures& measures) { return per_wall(measures, Measure::kCpu, 1, 2, ""); }},
      {"peak", plain(Measure::kPeakMemory, format_bytes)},
      {"read", plain(Measure::kRead, format_bytes)},
      {"written", plain(Measure::kWrite, format_bytes)}};
  if (!summary.gpus.empty()) {
    columns.push_back(
        {"GPU", [](const Measures& measures) { return per_wall(measures, Measure::kGpuBusy, 100, 0, "%"); }});
    columns.push_back({"GPU peak", plain(Measure::kGpuPeakMemory, format_bytes)});
  }
  if (!summary.energy_sources.empty()) columns.push_back({"energy", plain(Measure::kEnergy, format_joules)});
  return columns;
}

std::string describe_ending(const Summary& summary) {
  if (summary.exit_signal) {
    return fmt::format("ended by signal {} ({})", *summary.exit_signal,
                       strsignal(static_cast<int>(*summary.exit_signal)));
  }
  if (summary.exit_code) return fmt::format("exit code {}", *summary.exit_code);
  if (summary.status == lap_status::kOk) return "finished";
  return printable(summary.status.value_or("ending unknown"));
}

std::vector<std::string> heading_of(const Summary& summary) {
  const Header& header = summary.header;
  std::vector<std::string> facts{printable(header.title), printable(header.host),
                                 header.started_wall != 0 ? format_local_time(header.started_wall) : "",
                                 header.imported ? "imported" : describe_ending(summary)};
  std::erase(facts, "");
  std::vector<std::string> lines{fmt::format("{}", fmt::join(facts, " · "))};
  if (summary.cpus) {
    lines.push_back(fmt::format("Limits: {:g} CPU{} ({}), {} ({})", *summary.cpus, summary.cpus == 1 ? "" : "s",
                                printable(summary.cpus_source), format_bytes(summary.memory_limit_bytes),
                                printable(summary.memory_source)));
  }
  if (summary.ranks.size() > 1) lines.push_back(count_of(std::ssize(summary.ranks), "rank"));
  for (const RecordedGpu& gpu : summary.gpus) {
    lines.push_back(fmt::format("gpu{}: {}, {}", gpu.index, printable(gpu.name), format_bytes(gpu.memory_bytes)));
  }
  return lines;
}

std::vector<std::string> alerts_of(const Summary& summary) {
  std::vector<std::string> lines;
  if (summary.death) lines.push_back(describe_death(summary));
  for (const RecordedNote& note : summary.notes) {
    if (note.fault) lines.push_back(printable(fmt::format("{}; {}", note.detail, note.remedy)));
  }
  std::vector<std::string> losses;
  for (auto [what, count] : summary.lost) {
    std::string words = printable(what);
    std::ranges::replace(words, '_', ' ');
    // That is what a death looks like.
    if (!summary.death || what != "unfinished_files") losses.push_back(fmt::format("{}: {}", words, count));
  }
  if (!losses.empty()) lines.push_back(fmt::format("Part of the recording is lost ({}).", fmt::join(losses, ", ")));
  return lines;
}

void name_columns(const char* first, const std::vector<TextColumn>& columns, ReportText& text) {
  text.columns = {first};
  for (const TextColumn& column : columns) text.columns.push_back(column.title);
}

void add_row(const std::string& label, const Measures& measures, const std::vector<TextColumn>& columns,
             ReportText& text) {
  std::vector<std::string>& row = text.rows.emplace_back(1, label);
  for (const TextColumn& column : columns) row.push_back(column.cell(measures));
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

void add_footnotes(const Summary& summary, ReportText& text) {
  const auto any_cell = [&](std::string_view start) {
    return std::ranges::any_of(text.rows, [&](const auto& row) {
      return std::any_of(row.begin() + 1, row.end(), [&](const std::string& cell) { return cell.starts_with(start); });
    });
  };
  if (any_cell("~")) text.footnotes.emplace_back("~ marks an estimate, which rests on samples.");
  if (!summary.energy_sources.empty()) {
    text.footnotes.push_back(fmt::format("Energy is that of whole devices ({}), with other programs' share.",
                                         fmt::join(summary.energy_sources, ", ")));
  }
  if (summary.header.imported) {
    if (any_cell(format_bytes(std::nullopt))) text.footnotes.emplace_back("– is not in the imported files.");
  } else if (any_cell(format_bytes(std::nullopt))) {
    text.footnotes.emplace_back("– is unknown; `laptime doctor` says what can't be measured here.");
  } else if (summary.energy_sources.empty()) {
    text.footnotes.emplace_back("Energy was not measured; `laptime doctor` says why.");
  }
}

}  // namespace

ReportText report_text(const Summary& summary) {
  ReportText text{.heading = heading_of(summary), .ends_with_total = true, .alerts = alerts_of(summary)};
  const std::vector<TextColumn> columns = choose_columns(summary);
  name_columns("lap", columns, text);
  std::vector<LapRow> rows = group_laps(summary.laps);
  const std::size_t left_out = keep_longest(rows, kMostRowsShown);
  for (const LapRow& row : rows) {
    add_row(label_of(row), row.measures, columns, text);
    text.code.push_back(code_of(*row.first, kLongestCode));
  }
  add_row("total", summary.total, columns, text);
  if (left_out > 0)
    text.footnotes.push_back(fmt::format("{} shorter rows are left out; --json has every lap.", left_out));
  add_footnotes(summary, text);
  return text;
}

ReportText history_text(const Summary& summary, std::span<const NumberedCell> cells, bool by_number) {
  std::vector<NumberedCell> shown(cells.begin(), cells.end());
  std::erase_if(shown, [](const NumberedCell& cell) { return cell.lap->status == lap_status::kRunning; });
  ReportText text;
  if (shown.size() > kMostRowsShown) {
    text.footnotes.push_back(
        fmt::format("{} earlier cells are left out; give a range to see them.", shown.size() - kMostRowsShown));
    shown.erase(shown.begin(), shown.end() - kMostRowsShown);
  }
  const std::vector<TextColumn> columns = choose_columns(summary);
  name_columns("cell", columns, text);
  text.columns.insert(text.columns.begin() + 1, "started");
  for (const auto& [number, lap] : shown) {
    LapRow row{.first = lap, .runs = 1};
    if (const auto status = lap->status.value_or(lap_status::kOk); status != lap_status::kOk)
      row.other_statuses[status] = 1;
    const bool show_number = by_number && !lap->name.value_or("").starts_with("cell[");
    add_row((show_number ? fmt::format("{}: ", number) : "") + label_of(row), lap->measures, columns, text);
    const Nanos started = summary.header.started_wall + std::llround(lap->start_s * kSecond);
    text.rows.back().insert(text.rows.back().begin() + 1, format_local_time(started, "%H:%M:%S"));
    text.code.push_back(code_of(*lap, shown.size() == 1 ? 20 * kLongestCode : kLongestCode));
  }
  if (!text.rows.empty()) add_footnotes(summary, text);
  return text;
}

std::string describe_cost(const Measures& measures) {
  std::string line =
      fmt::format("{}, {} cores, peak {}", marked(measures, Measure::kWall, format_seconds),
                  per_wall(measures, Measure::kCpu, 1, 2, ""), marked(measures, Measure::kPeakMemory, format_bytes));
  if (measures[Measure::kGpuBusy]) line += ", GPU " + per_wall(measures, Measure::kGpuBusy, 100, 0, "%");
  if (measures[Measure::kEnergy]) line += ", " + marked(measures, Measure::kEnergy, format_joules);
  return line;
}

std::string describe_death(const Summary& summary) {
  if (!summary.death) return "";
  const Death& death = *summary.death;
  std::string line = "The process died outside any lap";
  if (death.lap) {
    line = fmt::format("{}{} died after {}", printable(*death.lap),
                       death.first_line.empty() ? "" : fmt::format(" ({})", death.first_line),
                       format_seconds(death.wall_s));
  }
  if (death.cause == Death::Cause::kOutOfMemory) line += ": it ran out of memory";
  if (death.cause == Death::Cause::kProbablyOutOfMemory) line += ", probably out of memory";
  if (death.memory_bytes.empty()) return line + ".";
  const double top = std::ranges::max(death.memory_bytes);
  // Against the limit only where that is the story; else the curve would be flat.
  const double scale =
      death.cause != Death::Cause::kUnknown ? std::max(top, summary.memory_limit_bytes.value_or(0)) : top;
  return fmt::format("{}. Memory went from {} {} to {}, of {} allowed.", line, format_bytes(death.memory_bytes.front()),
                     sparkline(death.memory_bytes, scale), format_bytes(death.memory_bytes.back()),
                     format_bytes(summary.memory_limit_bytes));
}

}  // namespace laptime
