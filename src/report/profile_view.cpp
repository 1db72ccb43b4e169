#include "report/profile_view.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <ranges>

#include "base/text.h"
#include "base/units.h"
#include "report/calls_view.h"
#include "report/shown_stacks.h"

namespace laptime::inline report {
namespace {

constexpr std::size_t kProfileRowsShown = 12;
constexpr std::size_t kLongestSymbol = 90;
constexpr std::int64_t kFewSamples = 50;
// Of all time. Less is not worth a footnote.
constexpr double kNoticeable = 0.03;
constexpr std::array<const char*, kSampleStates> kStateNames{"Python", "native",  "system",
                                                             "spin",   "waiting", "running"};

std::string name_text(std::string_view name) { return clipped(name, kLongestSymbol); }
std::string_view base_name(std::string_view file) { return file.substr(file.rfind('/') + 1); }

double share_of(Nanos part, Nanos whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<Nanos>(whole, 1));
}

void note_missing_symbols(const ProfileSummary& model, Section& text) {
  std::map<std::string_view, Nanos> nameless;
  for (const auto& [hotspot, count] : model.samples.hotspots) {
    if (hotspot.symbol == 0 && hotspot.state != SampleState::kSpin)
      nameless[model.texts[hotspot.library]] += count.time;
  }
  for (const auto& [library, time] : nameless) {
    if (library.empty() || library == "laptime" || share_of(time, sum_of(model.samples.times)) < kNoticeable) continue;
    text.footnote(
        library == "[JIT]"
            ? "Some generated code has no names. oneDNN gives them only if asked before its first use: use `laptime "
              "run --profile`, or set ONEDNN_JIT_PROFILE=2."
            : printable(fmt::format("{} is stripped, so only its exported functions have names.", library)));
  }
}

Section summary_section(const ProfileSummary& model) {
  const SampleSummary& profile = model.samples;
  const Nanos all = sum_of(profile.times);
  std::string heading =
      fmt::format("{} in {}", count_of(profile.samples, "sample"), count_of(profile.threads, "thread"));
  if (profile.processes > 1) heading += fmt::format(" of {}", count_of(profile.processes, "process"));
  std::vector<std::string> parts;
  for (std::size_t state = 0; state < kSampleStates; ++state) {
    if (share_of(profile.times[state], all) >= 0.005)
      parts.push_back(fmt::format("{} {}", format_nanos(profile.times[state]), kStateNames[state]));
  }
  // The sampler's own time is told apart.
  const Nanos missed = profile.unsampled.value_or(0) - profile.overhead.value_or(0);
  const Nanos cpu = all - profile.times[static_cast<std::size_t>(SampleState::kWaiting)];
  const bool misses_much = missed > 50 * kMillisecond && share_of(missed, cpu) > kNoticeable;
  if (misses_much) parts.push_back(fmt::format("and {} of unsampled CPU time", format_nanos(profile.unsampled)));
  Section text{.heading = {parts.empty() ? heading : fmt::format("{}: {}", heading, fmt::join(parts, ", "))}};

  text.footnote(fmt::format("Times are estimates from samples{}.", profile.threads > 1 ? ", summed over threads" : ""));
  if (profile.overhead)
    text.notes.back().text += fmt::format(" Sampling took {} of CPU time.", format_nanos(profile.overhead));
  const auto is_large = [&](SampleState state) {
    return share_of(profile.times[static_cast<std::size_t>(state)], all) > 0.1;
  };
  if (is_large(SampleState::kSpin)) text.footnote("Spin is a pool's threads, busy waiting for work or for each other.");
  if (is_large(SampleState::kWaiting)) text.footnote("Waiting is asleep, or without a lock, the GIL or a core.");
  if (profile.times[static_cast<std::size_t>(SampleState::kRunning)] > 0) {
    text.footnote(
        "Running is the time of processes that could not join the profile, such as older workers. The monitor has "
        "sampled their Python stacks from outside, so they have no native code and no operators.");
  }
  if (profile.samples < kFewSamples)
    text.footnote("So few samples say little; let the code run longer, or raise the profile's rate.");
  if (misses_much) {
    text.footnote(
        "Unsampled CPU time is on no line. It is used by programs other than Python, by short-lived threads and "
        "workers, by older workers whose stacks can't be read, and by Python as it starts and ends.");
  }
  if (share_of(profile.guessed, all) > kNoticeable) {
    text.footnote(fmt::format("For {} of helper threads' time the operator is a guess, as several ran at once.",
                              format_nanos(profile.guessed)));
  }
  note_missing_symbols(model, text);
  for (const std::string& note : profile.notes) text.alert(printable(note));
  return text;
}

Tab lines_tab(const ProfileSummary& model) {
  Tab text{.title = "Lines", .table = {"line", {"total", Unit::kSeconds}, {"self", Unit::kSeconds}}};
  for (const char* state : kStateNames) text.table.columns.emplace_back(state, Unit::kShare);
  // The heaviest, in the order of their files, as one reads them.
  std::vector<LineUse> lines = model.samples.lines;
  std::ranges::stable_sort(lines, std::greater(), [](const LineUse& use) { return 3 * sum_of(use.self) + use.total; });
  lines.resize(std::min(lines.size(), kProfileRowsShown));
  std::erase_if(lines, [&](const LineUse& use) { return share_of(use.total, sum_of(model.samples.times)) < 0.002; });
  std::ranges::sort(lines, {}, [&](const LineUse& use) {
    return std::pair(model.texts.find(use.code.file.value_or("")), use.code.line);
  });
  for (const LineUse& use : lines) {
    const SourceFile& file = model.samples.files.at(use.code.file);
    const std::string_view code = file.line(use.code.line);
    const Nanos self = sum_of(use.self);
    std::vector<Cell> row{name_text(fmt::format("{}:{}  {}", base_name(file.name), use.code.line.value_or(0),
                                                code.empty() ? use.code.name : code)),
                          to_seconds(use.total), self > 0 ? to_seconds(self) : Cell::absent()};
    for (const Nanos time : use.self)
      row.push_back(share_of(time, self) < 0.005 ? Cell::absent() : share_of(time, self));
    text.table.add_row(row);
  }
  if (model.samples.times[static_cast<std::size_t>(SampleState::kRunning)] == 0) text.table.erase("running");
  return text;
}

// A symbol's row lists the operators and layers that it worked for.
Tab hotspots_tab(const ProfileSummary& model) {
  struct Row {
    Nanos time = 0;
    std::map<TextId, Nanos> operators;
    std::vector<std::string> contexts;
  };
  std::map<std::pair<std::string, std::string_view>, Row> by_name;
  for (const auto& [hotspot, count] : model.samples.hotspots) {
    Row& row = by_name[{label_of(hotspot, model.texts), model.texts[hotspot.library]}];
    row.time += count.time;
    row.operators[hotspot.context.operator_name] += count.time;
    if (row.contexts.size() == 5 || (hotspot.context.operator_name == 0 && hotspot.context.layer == 0)) continue;
    row.contexts.push_back(
        name_text(fmt::format("{}  {}  {}", format_nanos(count.time), model.texts[hotspot.context.operator_name],
                              model.tree.label(hotspot.context.layer))));
  }
  std::vector<std::pair<std::pair<std::string, std::string_view>, Row>> rows(by_name.begin(), by_name.end());
  std::ranges::stable_sort(rows, std::greater(), [](const auto& entry) { return entry.second.time; });
  Tab text{.title = "Hotspots",
           .table = {"symbol", "library", "mostly in", {"time", Unit::kSeconds}, {"share", Unit::kFineShare}}};
  const Nanos cpu = sum_of(model.samples.times) - model.samples.times[static_cast<std::size_t>(SampleState::kWaiting)];
  for (const auto& [name, row] : rows | std::views::take(kProfileRowsShown)) {
    const std::string_view library =
        name.second.substr(0, std::min({name.second.find(".so"), name.second.find(".cpython"), name.second.find('-')}));
    const TextId most =
        std::ranges::max_element(row.operators, {}, [](const auto& entry) { return entry.second; })->first;
    text.table.add_row({name_text(name.first), clipped(library, 24), clipped(model.texts[most], 36),
                        to_seconds(row.time), share_of(row.time, cpu)});
    text.code.push_back(fmt::format("{}", fmt::join(row.contexts, "\n")));
  }
  if (model.operators.empty()) text.table.erase("mostly in");
  return text;
}

// Those inside the innermost Python frame, which stand under the operator. The innermost comes first.
std::vector<NodeId> inner_callers(const CallTree& stacks, NodeId node) {
  std::vector<NodeId> callers;
  for (; stacks[node].kind != FrameKind::kFunction; node = stacks.parent(node)) callers.push_back(node);
  return callers;
}

// From the innermost Python frame down to the native function.
NodeId add_leaf(CallTree& tree, NodeId node, const ProfileSummary& model, const Hotspot& hotspot,
                const auto& add_callers) {
  const OperatorContext& context = hotspot.context;
  if (context.layer != 0) node = tree.child(node, {model.tree.label(context.layer), FrameKind::kLayer});
  if (context.operator_name != 0) node = tree.child(node, {model.texts[context.operator_name], FrameKind::kOperator});
  node = add_callers(node);
  // The interpreter's own functions would only hide the line.
  if ((hotspot.state == SampleState::kPython || hotspot.state == SampleState::kRunning) && !tree.is_root(node))
    return node;
  const bool works = hotspot.state == SampleState::kNative || hotspot.state == SampleState::kPython;
  return tree.child(node, {label_of(hotspot, model.texts), works ? FrameKind::kNative : FrameKind::kState});
}

}  // namespace

Tree sample_tree(const ProfileSummary& model) {
  const SampleSummary& samples = model.samples;
  CallTree tree(kThreadGroups);
  ShownNodes python(samples.stacks, samples.files, tree);
  ShownNodes mixed(samples.mixed_stacks, samples.files, tree);
  for (const auto& [leaf, whole] : samples.leaves) {
    SampleCount rest = whole;
    if (const auto parts = samples.mixed_leaves.find(leaf); parts != samples.mixed_leaves.end()) {
      for (const auto& [innermost, count] : parts->second) {
        const std::vector<NodeId> callers = inner_callers(samples.mixed_stacks, innermost);
        const NodeId outer = callers.empty() ? innermost : samples.mixed_stacks.parent(callers.back());
        const auto add_callers = [&](NodeId node) {
          return std::accumulate(callers.rbegin(), callers.rend(), node, std::bind_front(&ShownNodes::child, &mixed));
        };
        tree.add(add_leaf(tree, mixed[outer], model, leaf.second, add_callers), count.samples, count.time);
        rest = {rest.samples - count.samples, rest.time - count.time};
      }
    }
    if (rest.samples > 0 || rest.time > 0)
      tree.add(add_leaf(tree, python[leaf.first], model, leaf.second, std::identity()), rest.samples, rest.time);
  }
  return tree_of(summarize_tree(std::move(tree)), CallsOf::kSamples);
}

Section profile_section(const ProfileSummary& model) {
  Section section = summary_section(model);
  section.tree = sample_tree(model);
  for (const Tab& tab : {lines_tab(model), hotspots_tab(model)}) {
    if (tab.table.rows() > 0) section.tabs.push_back(tab);
  }
  return section;
}

Section garbage_section(std::span<const GarbageUse> uses) {
  constexpr double kNoticeableSeconds = 0.25;
  constexpr std::size_t kMostRows = 8;
  Section section{
      .heading = {"Garbage collection"},
      .table = {"lap", "of", {"collections", Unit::kCount}, {"time", Unit::kSeconds}, {"longest", Unit::kSeconds}}};
  for (const auto& [lap, generation, collections, time_s, longest_s] : uses | std::views::take(kMostRows)) {
    if (time_s >= kNoticeableSeconds)
      section.table.add_row({clipped(lap.value_or(kDash), 60), generation, collections, time_s, longest_s});
  }
  section.footnote(
      "This time is also on the lines that made objects. `gc.freeze()` after loading spares the collector all that is "
      "there by then.");
  return section;
}

}  // namespace laptime::inline report
