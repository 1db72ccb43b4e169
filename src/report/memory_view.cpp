#include "report/memory_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "analysis/memory/memory_tables.h"
#include "base/text.h"
#include "base/units.h"
#include "report/calls_view.h"
#include "report/shown_stacks.h"

namespace laptime::inline report {
namespace {

constexpr std::size_t kMemoryLinesShown = 10;
constexpr std::array<const char*, kTensorRoles> kRoleNames{"other",           "parameters",  "gradients",
                                                           "optimizer state", "activations", "KV cache"};

std::string line_label(std::string_view file, std::int64_t line, std::string_view code) {
  return clipped(fmt::format("{}:{}  {}", file.substr(file.rfind('/') + 1), line, code), 90);
}

std::string label_in(const MemoryProfile& memory, const MemoryLine& line) {
  const SourceFile& file = memory.files.at(line.code.file);
  const std::string_view code = file.line(line.code.line);
  return line_label(file.name, line.code.line.value_or(0), code.empty() ? line.code.name : code);
}

// Less is a sample or two.
Cell bytes_cell(double bytes) { return bytes >= kMebibyte / 2.0 ? Cell(bytes) : Cell::absent(); }

// Those that have held the most at any time.
std::vector<const MemoryLine*> largest_lines(const MemoryProfile& memory, std::size_t space, std::size_t count) {
  std::vector<const MemoryLine*> lines;
  for (const MemoryLine& line : memory.lines) {
    if (line.held[space].highest >= std::max(memory.peaks[space].bytes / 500, 1.0 * kMebibyte)) lines.push_back(&line);
  }
  std::ranges::stable_sort(lines, std::greater(),
                           [&](const MemoryLine* line) { return line->held[space].peak + line->held[space].highest; });
  lines.resize(std::min(lines.size(), count));
  return lines;
}

Tab memory_lines_tab(const MemoryProfile& memory, std::size_t space) {
  const MemoryPeak& peak = memory.peaks[space];
  Tab tab{.title = "Lines",
          .table = {"line",
                    {"at the peak", Unit::kBytes},
                    {"share", Unit::kShare},
                    {"at its highest", Unit::kBytes},
                    {"at the end", Unit::kBytes},
                    {"allocated", Unit::kBytes}}};
  const auto share = [&](double bytes) {
    return bytes >= peak.bytes / 200 ? Cell(bytes / peak.bytes) : Cell::absent();
  };
  std::vector<const MemoryLine*> lines = largest_lines(memory, space, kMemoryLinesShown);
  std::ranges::stable_sort(lines, std::greater(), [&](const MemoryLine* line) { return line->held[space].peak; });
  double others = peak.bytes - peak.before - peak.unattributed;
  for (const MemoryLine* line : lines) {
    const LineBytes& held = line->held[space];
    others -= held.peak;
    tab.table.add_row({label_in(memory, *line), bytes_cell(held.peak), share(held.peak), bytes_cell(held.highest),
                       bytes_cell(held.retained), bytes_cell(held.allocated)});
  }
  for (const auto& [name, bytes] : {std::pair<std::string_view, double>("(other lines)", others),
                                    {kHeldBefore, peak.before},
                                    {kUnattributed, peak.unattributed}}) {
    if (!bytes_cell(bytes).is_null()) tab.table.add_row({name, bytes, share(bytes)});
  }
  return tab;
}

// Empty without a model.
Tab parts_tab(const MemoryProfile& memory, std::size_t space) {
  constexpr std::size_t kMostLayers = 8;
  const MemoryPeak& peak = memory.peaks[space];
  Tab tab{.title = "Model",
          .table = {"part", {"at the peak", Unit::kBytes}, {"share", Unit::kShare}, {"at its highest", Unit::kBytes}}};
  const auto add = [&](std::size_t role) {
    tab.table.add_row({kRoleNames[role], peak.parts[role], peak.parts[role] / std::max(peak.bytes, 1.0),
                       role != 0 ? Cell(peak.highest_parts[role]) : Cell::absent()});
  };
  const auto activations = static_cast<std::size_t>(TensorRole::kActivation);
  // The layers that have no layers inside them, in the order in which they run.
  std::vector<std::pair<std::string_view, double>> layers;
  for (const std::string& label : memory.layers_in_order) {
    double own = memory.layer_activations.at(label);
    const auto inside = memory.layer_activations.lower_bound(label + '.');
    if (inside != memory.layer_activations.end() && inside->first.starts_with(label + '.')) own = 0;
    if (own >= std::max(peak.highest_parts[activations] / 50, 1.0 * kMebibyte)) layers.emplace_back(label, own);
  }
  while (layers.size() > kMostLayers)
    layers.erase(
        std::ranges::min_element(layers | std::views::reverse, {}, [](const auto& one) { return one.second; }).base() -
        1);
  for (std::size_t role = 1; role < kTensorRoles; ++role) {
    if (peak.highest_parts[role] < kMebibyte) continue;
    add(role);
    const bool has_most = peak.highest_parts[role] >= memory.peaks[1 - space].highest_parts[role];
    for (const auto& [label, bytes] : role == activations && has_most ? std::span(layers) : std::span(layers).first(0))
      tab.table.add_row({clipped(fmt::format("  of {}", label), 90), Cell::absent(), Cell::absent(), bytes});
  }
  if (tab.table.rows() > 0) add(0);
  return tab;
}

Tree peak_tree(const MemoryProfile& memory, const MemoryPeak& peak) {
  CallTree tree(kThreadGroups);
  ShownNodes nodes(peak.stacks, memory.files, tree);
  const std::vector<Nanos> self = peak.stacks.self_times();
  for (NodeId node = 0; node < peak.stacks.size(); ++node) {
    if (self[node] > 0 && !tree.is_root(nodes[node])) tree.add(nodes[node], 0, self[node]);
  }
  const auto sampled = static_cast<double>(tree.nodes()[0].total + tree.nodes()[kThreadGroups - 1].total);
  for (const auto& [name, bytes] :
       {std::pair(kHeldBefore, peak.before), {kUnattributed, peak.bytes - peak.before - sampled}}) {
    if (bytes >= 1) tree.add(tree.child(0, {name, FrameKind::kState}), 0, std::llround(std::min(bytes, 0x1p52)));
  }
  return tree_of(summarize_tree(std::move(tree)), CallsOf::kMemory);
}

Chart timeline_by_line(const MemoryProfile& memory, std::size_t space) {
  constexpr std::size_t kMostBands = 6;
  const MemoryPeak& peak = memory.peaks[space];
  Chart chart{.kind = Chart::Kind::kStacked,
              .title = "Held by each line over time",
              .x = {.unit = Unit::kSeconds, .to = to_seconds(memory.time.to - memory.time.from)},
              .y = {.unit = Unit::kBytes}};
  ChartSeries rest{.name = "all else", .y = peak.timeline};
  std::vector<const MemoryLine*> lines = largest_lines(memory, space, kMostBands);
  // The earliest lies lowest, so that later ones don't move it.
  std::ranges::stable_sort(lines, {}, [&](const MemoryLine* line) {
    const std::vector<double>& held = line->held[space].timeline;
    return std::ranges::find_if(held, [](double bytes) { return bytes > 0; }) - held.begin();
  });
  for (const MemoryLine* line : lines) {
    const std::vector<double>& held = line->held[space].timeline;
    if (held.empty() || line->held[space].highest < peak.bytes / 50) continue;
    chart.series.push_back({.name = label_in(memory, *line), .colour = chart.series.size(), .y = held});
    std::ranges::transform(rest.y, held, rest.y.begin(),
                           [](double all, double own) { return std::max(all - own, 0.0); });
  }
  chart.series.push_back(std::move(rest));
  return chart;
}

std::string peak_verdict(const MemoryProfile& memory, std::size_t space) {
  const MemoryPeak& peak = memory.peaks[space];
  std::string text =
      fmt::format("{} peaked at {}", space == kGpu ? "Tensors on the GPU" : "Memory", format_bytes(peak.bytes));
  // Nobody would drop an import for its memory.
  const auto to_blame = [&](const MemoryLine& line) {
    std::string_view words = memory.files.at(line.code.file).line(line.code.line);
    return lists("import from", take_word(words)) ? 0 : line.held[space].peak;
  };
  const auto most = std::ranges::max_element(memory.lines, {}, to_blame);
  if (most == memory.lines.end() || to_blame(*most) < std::max(peak.bytes / 50, 1.0 * kMebibyte)) return text;
  const SourceFile& file = memory.files.at(most->code.file);
  const std::string_view code = file.line(most->code.line);
  return printable(fmt::format("{}. Line {} of {} held ~{} of that{}{}", text, most->code.line.value_or(0),
                               file.name.substr(file.name.rfind('/') + 1), format_bytes(most->held[space].peak),
                               code.empty() ? "" : ": ", clipped(code, 90)));
}

Section peak_section(const MemoryProfile& memory, std::size_t space) {
  const MemoryPeak& peak = memory.peaks[space];
  Section section{.heading = {peak_verdict(memory, space)}, .tree = peak_tree(memory, peak)};
  for (const Tab& tab : {memory_lines_tab(memory, space), parts_tab(memory, space)}) {
    if (tab.table.rows() > 0) section.tabs.push_back(tab);
  }
  if (Chart chart = timeline_by_line(memory, space); chart.series.size() > 1)
    section.charts.push_back(std::move(chart));
  if (space == kGpu) return section;
  section.footnote(
      "Bytes are estimates from sampled allocations, and count only pages that were written. A line "
      "includes the libraries that it calls.");
  if (peak.unattributed > peak.bytes / 10) {
    section.footnote(
        "Not attributed are libraries' code, mapped files, freed memory that an allocator keeps, private "
        "allocators, programs other than Python, and workers that run none of your lines.");
  }
  if (peak.before > peak.bytes / 2 && std::ranges::any_of(memory.files | std::views::values, &SourceFile::is_cell))
    section.footnote("`%laptime variables` lists what the notebook held before.");
  return section;
}

}  // namespace

Document memory_sections(const MemoryProfile& memory, bool is_asked_for) {
  constexpr double kNotable = 64 * kMebibyte;
  Document document;
  for (const std::size_t space : {kGpu, kHost}) {
    const MemoryPeak& peak = memory.peaks[space];
    if (peak.is_known && (is_asked_for || peak.bytes - peak.before - peak.unattributed >= kNotable))
      document.push_back(peak_section(memory, space));
  }
  return document;
}

Section memory_diff_section(std::span<const LineDiff> lines) {
  Section section{.heading = {"Memory by line"}, .table = {"line", "at its highest", "at the end"}};
  const auto has_changed = [](const Change& change) { return change.verdict().value_or("noise") != "noise"; };
  const auto in_words = [&](const Change& change) {
    return has_changed(change) ? fmt::format("{} → {}", format_bytes(change.before), format_bytes(change.after)) : "";
  };
  std::size_t left_out = 0;
  for (const LineDiff& line : lines) {
    for (const std::size_t space : {kHost, kGpu}) {
      const Change& highest = line.changes[space][0];
      const Change& retained = line.changes[space][1];
      if (!has_changed(highest) && !has_changed(retained)) continue;
      const std::string label = (space == kGpu ? "GPU  " : "") + line_label(line.file, line.line, line.code);
      section.table.rows() < kMemoryLinesShown ? section.table.add_row({label, in_words(highest), in_words(retained)})
                                               : void(++left_out);
    }
  }
  section.note_left_out(left_out, "lines with smaller changes");
  return section;
}

}  // namespace laptime::inline report
