#include "report/calls_view.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"

namespace laptime::inline report {
namespace {

constexpr std::size_t kMostNodesDrawn = 800;
constexpr std::size_t kMostRowsPerOrder = 100;
constexpr std::size_t kMostCodeLines = 12;
constexpr std::size_t kLongestText = 160;

std::string short_text(std::string_view text) { return clipped(text, kLongestText); }

// What gives it its colour: a function's module, or else its kind.
std::optional<std::string_view> origin_of(const CallFrame& frame) {
  return frame.kind == FrameKind::kFunction || frame.kind == FrameKind::kState ? frame.module : name_of(frame.kind);
}

std::string location_of(const CallFrame& function) {
  if (!function.file) return short_text(origin_of(function).value_or(""));
  std::string_view file = *function.file;
  // As many folders as the module's name has packages.
  std::size_t start = file.rfind('/');
  const auto packages =
      std::ranges::count(function.module.value_or(""), '.') + (file.ends_with("/__init__.py") ? 1 : 0);
  for (auto left = packages; left > 0 && start != std::string_view::npos && start > 0; --left)
    start = file.rfind('/', start - 1);
  file.remove_prefix(start + 1);
  const bool has_line = function.line && function.name != "<module>";
  return short_text(file) + (has_line ? fmt::format(":{}", *function.line) : "");
}

// The start of a function that was defined in a cell.
std::string code_of(const CallFrame& function) {
  const std::vector<std::string_view> lines = split(function.cell_code.value_or(""), '\n');
  const auto first = static_cast<std::size_t>(std::max<std::int64_t>(function.line.value_or(1), 1) - 1);
  const bool is_cell = function.name == "<module>";
  std::string code;
  std::size_t indent = 0;
  bool in_body = false;
  for (std::size_t index = first; index < lines.size() && index < first + kMostCodeLines; ++index) {
    const std::string_view line = lines[index];
    const std::size_t own_indent = line.find_first_not_of(" \t");
    if (own_indent == std::string_view::npos) continue;
    if (code.empty()) indent = own_indent;
    if (in_body && !is_cell && own_indent <= indent && line[own_indent] != ')') break;
    in_body |= line[own_indent] != '@';
    code += fmt::format("{}{:>3}  {}", code.empty() ? "" : "\n", index + 1,
                        short_text(line.substr(std::min(indent, own_indent))));
  }
  return code;
}

std::string heading_of(const CallSummary& calls) {
  std::string line =
      fmt::format("{} of {}", count_of(calls.calls, "call"), count_of(std::ssize(calls.functions), "function"));
  if (calls.threads > 1) line += fmt::format(" in {}", count_of(calls.threads, "thread"));
  if (calls.processes > 1) line += fmt::format(" of {}", count_of(calls.processes, "process"));
  if (!calls.filters.empty()) line += printable(fmt::format(" ({})", fmt::join(calls.filters, " / ")));
  return line;
}

std::string describe_overhead(const CallSummary& calls, double overhead_s) {
  const double share = overhead_s / std::max(to_seconds(calls.total()), 1e-9);
  const std::int64_t resumptions = calls.entries - calls.calls;
  return fmt::format(
      "Tracing added at least {:.0f} ns a call{}: {}, or {} of these times.{}",
      overhead_s * 1e9 / static_cast<double>(calls.entries),
      resumptions > calls.calls / 10 + 10 ? ", and to each of " + count_of(resumptions, "resumption") : "",
      format_seconds(overhead_s), share < 0.9 ? format_percent(share) : "most",
      calls.slows_all_code ? " Python 3.11 also runs all traced code more slowly." : "");
}

// The largest nodes. None is larger than its parent, so they hang together.
std::vector<std::uint32_t> nodes_to_draw(const std::vector<CallTree::Node>& tree) {
  std::vector<std::uint32_t> nodes(tree.size());
  std::iota(nodes.begin(), nodes.end(), 0);
  const auto kept = nodes.begin() + static_cast<std::ptrdiff_t>(std::min(nodes.size(), kMostNodesDrawn));
  std::ranges::partial_sort(nodes, kept, {}, [&](std::uint32_t node) { return std::pair(-tree[node].total, node); });
  nodes.erase(kept, nodes.end());
  std::erase_if(nodes, [&](std::uint32_t node) { return tree[node].total == 0; });
  return nodes;
}

// Lists each function that a page needs once.
class FunctionList {
 public:
  explicit FunctionList(const CallSummary& calls) {
    for (const FunctionTimes& times : calls.functions) times_[times.function] = &times;
  }

  std::size_t index_of(const CallFrame* function) {
    const auto [entry, is_new] = indices_.try_emplace(function, json.size());
    if (!is_new) return entry->second;
    const FunctionTimes& times = *times_.at(function);
    std::string_view module = origin_of(*function).value_or("");
    json.push_back({{"name", short_text(function->label())},
                    {"place", location_of(*function)},
                    {"package", origin_of(*function) ? Json(short_text(take_until(module, '.'))) : Json()},
                    {"calls", times.calls},
                    {"self", times.self},
                    {"total", times.total}});
    if (function->cell_code)
      json.back().update({{"cell", short_text(function->file.value_or(""))}, {"code", code_of(*function)}});
    return entry->second;
  }

  Json json = Json::array();

 private:
  std::map<const CallFrame*, const FunctionTimes*> times_;
  std::map<const CallFrame*, std::size_t> indices_;
};

}  // namespace

Section calls_section(const CallSummary& calls) {
  constexpr std::size_t kMostRows = 15;
  Section text{.table = {"function",
                         {"calls", Unit::kCount},
                         {"self", Unit::kSeconds},
                         {"share", Unit::kFineShare},
                         {"total", Unit::kSeconds}},
               .tree = tree_of(calls, CallsOf::kFunctions)};
  text.heading = {heading_of(calls)};
  const double all = std::max(to_seconds(calls.total()), 1e-9);
  for (const FunctionTimes& times : std::span(calls.functions).first(std::min(kMostRows, calls.functions.size()))) {
    const std::string name = short_text(times.function->label());
    const std::string location = location_of(*times.function);
    text.table.add_row({location.empty() || location == name ? name : fmt::format("{}  {}", name, location),
                        times.calls, to_seconds(times.self), to_seconds(times.self) / all, to_seconds(times.total)});
    text.code.push_back(code_of(*times.function));
  }
  if (calls.is_cut) text.alert("The trace is cut short: the monitor that wrote it died, and later calls are missing.");
  if (calls.threads > 1) text.footnote("Times are summed over threads, and include waiting.");
  if (calls.overhead_s) text.footnote(describe_overhead(calls, *calls.overhead_s));
  return text;
}

Tree tree_of(const CallSummary& calls, CallsOf what) {
  constexpr auto kGroupNames = std::to_array({"main thread", "other threads", "other processes"});
  FunctionList functions(calls);
  // So that the table is right at its top in each order.
  for (const auto figure : {&FunctionTimes::self, &FunctionTimes::total, &FunctionTimes::calls}) {
    std::vector<FunctionTimes> largest(std::min(kMostRowsPerOrder, calls.functions.size()));
    std::ranges::partial_sort_copy(calls.functions, largest, std::greater(), figure, figure);
    for (const FunctionTimes& times : largest) functions.index_of(times.function);
  }
  const std::vector<Nanos> self = calls.tree.self_times();
  Json nodes = Json::array();
  std::map<std::uint32_t, std::size_t> indices;
  for (const std::uint32_t index : nodes_to_draw(calls.tree.nodes())) {
    const CallTree::Node& node = calls.tree.nodes()[index];
    indices[index] = nodes.size();
    if (index < kThreadGroups) {
      const char* name = what == CallsOf::kMemory && index == 0 ? "main process" : kGroupNames.at(index);
      nodes.push_back({nullptr, name, nullptr, nullptr, node.total});
    } else {
      nodes.push_back(
          {indices.at(node.parent), functions.index_of(&calls.tree[index]), node.calls, self[index], node.total});
    }
  }
  return {std::array{"calls", "layers", "profile", "memory"}.at(static_cast<std::size_t>(what)),
          dump({{"of", std::array{"functions", "layers", "samples", "bytes"}.at(static_cast<std::size_t>(what))},
                {"functions", functions.json},
                {"function_count", calls.functions.size()},
                {"most_rows", kMostRowsPerOrder},
                {"nodes", nodes}})};
}

}  // namespace laptime::inline report
