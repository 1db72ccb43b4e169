#include "report/lines_view.h"

#include <fmt/format.h>

#include "base/text.h"
#include "base/units.h"

namespace laptime::inline report {
namespace {

constexpr std::int64_t kNotableGrowth = 64 * kMebibyte;

std::string name_line(const NamedLine& line, std::string_view cell) {
  const std::string_view file = line.file.data();
  return fmt::format("ine {}{}", line.number, file == cell ? "" : fmt::format(" of {}", file));
}

std::string quoted_code(const NamedLine& line) {
  return line.code[0] != '\0' ? fmt::format(": {}", line.code.data()) : "";
}

}  // namespace

Section lines_section(const MonitoredLines& lines, std::size_t most_rows) {
  constexpr Nanos kLeastTime = 500 * kMillisecond;
  constexpr double kLeastShare = 0.01;
  const SampleSummary& samples = lines.outside_profiles.samples;
  const SampleSummary no_profile;
  std::vector<LineFigures> all = join_lines(no_profile, lines);
  Section section{.heading = {"Slowest lines"},
                  .table = {"line",
                            {"self", Unit::kSeconds},
                            {"share", Unit::kShare},
                            {"total", Unit::kSeconds},
                            {"waiting", Unit::kShare},
                            {"memory grew", Unit::kBytes}}};
  Nanos time = 0;
  for (const LineFigures& line : all) time += sum_of(line.self);
  if (time < kLeastTime) return section;
  // The line that has grown most stays, however quick it was.
  const auto most = std::ranges::max_element(all, {}, &LineFigures::growth_bytes)->growth_bytes;
  bool has_growth = false;
  for (const LineFigures& line : all) {
    const bool has_grown = line.growth_bytes >= kNotableGrowth;
    const bool is_wanted = line.share >= kLeastShare || has_grown;
    if (!is_wanted || (section.table.rows() >= most_rows && (!has_grown || line.growth_bytes != most))) continue;
    const std::string_view code = line.file->line(line.use->code.line);
    const std::string_view file = line.file->name;
    const double waiting = to_seconds(line.self[static_cast<std::size_t>(SampleState::kWaiting)]) /
                           to_seconds(std::max<Nanos>(sum_of(line.self), 1));
    const bool shows_growth = line.growth_bytes >= kNotableGrowth / 8;
    has_growth |= shows_growth;
    section.table.add_row(
        {clipped(fmt::format("{}:{}  {}", file.substr(file.rfind('/') + 1), line.use->code.line.value_or(0),
                             code.empty() ? line.use->code.name : code),
                 90),
         Cell::estimate(to_seconds(sum_of(line.self))), Cell::estimate(line.share),
         Cell::estimate(to_seconds(line.total)), waiting < 0.05 ? Cell::absent() : Cell::estimate(waiting),
         shows_growth ? Cell::estimate(OptionalDouble(line.growth_bytes)) : Cell::absent()});
  }
  if (!has_growth) section.table.erase("memory grew");
  section.footnote(
      fmt::format("These are estimates from {} of stacks, summed over threads and processes. \"self\" includes the "
                  "libraries that a line calls, and "
                  "\"total\" also your other functions.",
                  count_of(samples.samples, "sample")));
  return section;
}

bool add_slowest_line(const CellLines& lines, std::string_view cell, std::string_view source, double wall_s,
                      MimeBundle& footer) {
  constexpr double kLeastShare = 0.1;
  constexpr double kLeastInnerShare = 0.25;
  const NamedLine& slowest = lines.slowest;
  // The cell's last moments are taken to be like the rest.
  const auto seconds_of = [&](const NamedLine& line) {
    return wall_s * std::min(to_seconds(line.time) / to_seconds(std::max<Nanos>(lines.sampled, 1)), 1.0);
  };
  const double seconds = seconds_of(slowest);
  const bool has_inner = lines.inner.number != 0 && seconds_of(lines.inner) >= kLeastInnerShare * seconds;
  // Another subshell's cell may have run meanwhile.
  const bool is_of_cell = cell == slowest.file.data() || !cell.starts_with("In[");
  if (slowest.number == 0 || !is_of_cell || seconds < kLeastShare * wall_s) return false;
  const bool is_whole_cell =
      trim(source).find('\n') == std::string_view::npos || std::string_view(slowest.code.data()).starts_with("%%");
  // A cell that awaits is on no stack meanwhile.
  if ((!has_inner && is_whole_cell) || (holds_any(source, {"await "}) && seconds < wall_s / 2)) return false;
  std::string rest =
      fmt::format(" took ~{} ({}){}", format_seconds(seconds), format_percent(seconds / wall_s), quoted_code(slowest));
  if (has_inner) {
    rest += fmt::format(" · ~{} of that in l{}{}", format_seconds(seconds_of(lines.inner)),
                        name_line(lines.inner, slowest.file.data()), quoted_code(lines.inner));
  }
  add_remark(fmt::format("Line {}", slowest.number), rest, kGrey, footer);
  return true;
}

void add_growing_line(const CellLines& lines, std::string_view cell, MimeBundle& footer) {
  const NamedLine& line = lines.growing;
  if (line.number == 0 || line.growth_bytes < 2 * kNotableGrowth) return;
  add_remark(
      "L" + name_line(line, cell),
      fmt::format(" added ~{} of memory{}", format_bytes(static_cast<double>(line.growth_bytes)), quoted_code(line)),
      kGrey, footer);
}

}  // namespace laptime::inline report
