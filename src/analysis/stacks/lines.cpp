#include "analysis/stacks/lines.h"

#include <fmt/format.h>

#include <deque>

#include "analysis/memory/memory_tables.h"
#include "analysis/profile/profile_tables.h"
#include "base/text.h"
#include "format/growth_ledger.h"
#include "store/profile_reader.h"
#include "table/table_builder.h"

namespace laptime::inline analysis::inline stacks {
namespace {

std::vector<Window> parts_outside(const std::map<std::int64_t, Window>& profiles, const Window& window) {
  std::vector<Window> taken;
  taken.reserve(profiles.size());
  for (const auto& [number, profile] : profiles) taken.push_back(profile);
  std::ranges::sort(taken, {}, &Window::from);
  std::vector<Window> parts;
  Nanos from = window.from;
  for (const Window& profile : taken) {
    if (from < window.clamp(profile.from)) parts.push_back({from, window.clamp(profile.from)});
    from = std::max(from, profile.to);
  }
  if (from < window.to) parts.push_back({from, window.to});
  return parts;
}

void add_growth(const MonitoredStacks& stacks, const Window& window, LineGrowth& growth) {
  GrowthLedger<std::pair<TextId, std::int64_t>> ledger;
  stacks.for_each_memory_change(window, [&](const MonitoredStacks::Process& process, StackId line, std::int64_t bytes) {
    const StackFrame& frame = stacks.code().frames[line];
    ledger.add(process.id, {frame.file, frame.line}, bytes);
  });
  for (const auto& [line, bytes] : ledger.peaks())
    growth[{std::string(stacks.code().texts[line.first]), line.second}] += bytes;
}

// A row for each of the profile's lines with memory, and for the memory that is on none.
class MemoryRows {
 public:
  MemoryRows(const MemoryProfile& memory, std::vector<LineFigures>& lines) {
    if (memory.empty()) return;
    std::map<std::pair<std::optional<std::string_view>, std::optional<std::int64_t>>, const LineUse*> timed;
    for (const LineFigures& line : lines) timed[{line.use->code.file, line.use->code.line}] = line.use;
    const auto add_row = [&](const CallFrame& code, const SourceFile& file) {
      lines.push_back({.use = &untimed_.emplace_back(LineUse{code}), .file = &file, .is_profiled = true});
      return lines.back().use;
    };
    for (const MemoryLine& line : memory.lines) {
      const auto known = timed.find({line.code.file, line.code.line});
      held_[known != timed.end() ? known->second : add_row(line.code, memory.files.at(line.code.file))] = &line;
    }
    for (const auto& [name, part] :
         {std::pair(kHeldBefore, &MemoryPeak::before), {kUnattributed, &MemoryPeak::unattributed}}) {
      MemoryLine& rest = rests_.emplace_back();
      for (std::size_t space = 0; space < kMemorySpaces; ++space)
        rest.held[space] = {memory.peaks[space].*part, NAN, NAN, NAN};
      held_[add_row({.line = 0}, files_.emplace_back(SourceFile{std::string(name)}))] = &rest;
    }
  }

  // A line that was profiled and has no sample has allocated next to nothing.
  Cell cell(const LineFigures& line, std::size_t space, double LineBytes::* figure) const {
    const auto found = held_.find(line.use);
    if (found == held_.end()) return line.is_profiled ? Cell::estimate(0.0) : Cell();
    const double bytes = found->second->held[space].*figure;
    return std::isnan(bytes) ? Cell() : Cell::estimate(bytes);
  }

 private:
  std::deque<LineUse> untimed_;
  std::deque<MemoryLine> rests_;
  std::deque<SourceFile> files_;
  std::map<const LineUse*, const MemoryLine*> held_;
};

}  // namespace

MonitoredLines summarize_monitored(const Recording& recording, const Window& window, bool whole) {
  MonitoredLines lines;
  SampleTally tally;
  const std::vector<Window> parts = whole ? std::vector{window} : parts_outside(profile_windows(recording), window);
  for (const auto& stacks : read_monitored_stacks(recording)) {
    WatchedSamples samples(*stacks);
    for (const Window& part : parts) samples.add(part);
    lines.torn += samples.torn();
    tally.add(samples, lines.outside_profiles.texts, /*has_main_process=*/true);
    add_growth(*stacks, window, lines.growth_bytes);
    stacks->monitor().release_pages();
  }
  lines.outside_profiles.samples = std::move(tally).finish(recording, lines.outside_profiles.texts, window);
  return lines;
}

std::vector<LineFigures> join_lines(const SampleSummary& profile, const MonitoredLines& monitored) {
  std::vector<LineFigures> lines;
  std::map<std::pair<std::string, std::int64_t>, std::size_t> indices;
  double all = 0;
  for (const SampleSummary* samples : {&profile, &monitored.outside_profiles.samples}) {
    for (const LineUse& use : samples->lines) {
      const SourceFile& file = samples->files.at(use.code.file);
      if (const std::string_view code = file.line(use.code.line);
          samples != &profile && (code.starts_with("%laptime") || code.starts_with("%%laptime")))
        continue;
      const std::pair key(std::string(use.code.file.value_or("")), use.code.line.value_or(0));
      const auto [index, is_new] = indices.try_emplace(key, lines.size());
      if (is_new) lines.push_back({.use = &use, .file = &file, .is_profiled = samples == &profile});
      LineFigures& line = lines[index->second];
      std::ranges::transform(line.self, use.self, line.self.begin(), std::plus());
      line.total += use.total;
      all += to_seconds(sum_of(use.self));
      if (const auto growth = monitored.growth_bytes.find(key); growth != monitored.growth_bytes.end()) {
        line.growth_bytes = growth->second;
      } else if (samples != &profile) {
        line.growth_bytes = 0;
      }
    }
  }
  for (LineFigures& line : lines) line.share = all > 0 ? to_seconds(sum_of(line.self)) / all : 0;
  std::ranges::stable_sort(lines, std::greater(), [](const LineFigures& line) { return sum_of(line.self); });
  return lines;
}

Table lines_table(const SampleSummary& profile, const MonitoredLines& monitored, const MemoryProfile& memory) {
  using Row = const LineFigures&;
  std::vector<LineFigures> lines = join_lines(profile, monitored);
  const MemoryRows memory_rows(memory, lines);
  TableBuilder table(lines);
  table.add("file", [](Row row) { return row.file->name; })
      .add("line", [](Row row) { return row.use->code.line; })
      .add("function", [](Row row) { return row.use->code.name; })
      .add("code",
           [](Row row) {
             return unless_empty(row.use->code.line == 0 ? row.file->name : row.file->line(row.use->code.line));
           })
      .add("self_s", [](Row row) { return Cell::estimate(to_seconds(sum_of(row.self))); })
      .add("total_s", [](Row row) { return Cell::estimate(to_seconds(row.total)); });
  for (std::size_t state = 0; state < kSampleStates; ++state) {
    // From outside, all time on a core looks alike.
    const bool is_seen_from_outside = state >= static_cast<std::size_t>(SampleState::kWaiting);
    table.add(kStateKeys[state], [&](Row row) {
      return row.is_profiled || is_seen_from_outside ? Cell::estimate(to_seconds(row.self[state])) : Cell();
    });
  }
  table.add("share", [](Row row) { return Cell::estimate(row.share); }).add("memory_growth_bytes", [](Row row) {
    return Cell::estimate(OptionalDouble(row.growth_bytes), row.growth_bytes.has_value());
  });
  for (std::size_t space = 0; space < kMemorySpaces; ++space) {
    for (const auto& figure : {std::pair("peak", &LineBytes::peak),
                               {"retained", &LineBytes::retained},
                               {"allocated", &LineBytes::allocated},
                               {"highest", &LineBytes::highest}}) {
      table.add(fmt::format("{}{}_bytes", kSpacePrefixes[space], figure.first), [&](Row row) {
        return memory.peaks[space].is_known ? memory_rows.cell(row, space, figure.second) : Cell();
      });
    }
  }
  return table.list_estimates().build();
}

}  // namespace laptime::inline analysis::inline stacks
