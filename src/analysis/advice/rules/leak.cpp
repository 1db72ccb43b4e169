// Memory grows with every pass of a loop, and is never let go.
//
// A program that builds a large structure grows in the same way. So the growth must go on to the lap's end and last
// to that of the cell or program, and must be neither data that is read from files, a container that later code uses,
// nor a model's plain results. A large array that is kept for a slice of it is a mistake in any case. Results that keep
// their autograd graphs alive, for a backward pass that never comes, are one too.
#include "analysis/advice/loops.h"
#include "analysis/advice/rules.h"
#include "analysis/memory/memory_profile.h"
#include "perfmodel/operator_inputs.h"

namespace laptime::inline analysis::inline advice {
namespace {

constexpr double kLeastGrowth = 64.0 * kMebibyte;
// Without the start, where everything grows, and the very end, where a program lets go.
constexpr double kFrom = 0.25;
constexpr double kTo = 0.93;

// In bytes a second.
OptionalDouble steady_growth(const RuleContext& context) {
  const MetricCurve curve = context.curve().part(kFrom, kTo);
  const double growth = curve.growth(Metric::kUnreclaimable).value_or(0);
  if (!context.is_well_sampled() || curve.size() < 9 || growth < kLeastGrowth) return std::nullopt;
  const double pace = growth / curve.seconds();
  int growing = 0;
  for (int quarter = 0; quarter < 4; ++quarter)
    growing += curve.part(quarter / 4.0, (quarter + 1) / 4.0).rate(Metric::kUnreclaimable) > pace / 4 ? 1 : 0;
  return growing >= 3 ? OptionalDouble(pace) : std::nullopt;
}

// A graph holds at least the inputs of these layers. The results alone are far less.
double activation_bytes(const ProfileSummary& model) {
  double bytes = 0;
  for (const OperatorUse& use : model.operators) {
    if (!lists("aten::linear aten::convolution", use.name)) continue;
    for (const auto& [inputs, figures] : use.by_inputs)
      bytes += parse_inputs(inputs).front().bytes() * static_cast<double>(figures.calls);
  }
  return bytes;
}

struct GrowingLine {
  const MemoryLine* line = nullptr;
  std::size_t space = kHost;
  double bytes = 0;
  double pace = 0;  // in bytes a second
};

std::size_t last_step(std::span<const double> timeline) {
  return static_cast<std::size_t>(kTo * static_cast<double>(timeline.size()));
}

// A line may begin late, after imports. From then on it must grow in each quarter, and up to the end.
GrowingLine growth_of(const MemoryLine& line, std::size_t space, double seconds) {
  const std::vector<double>& held = line.held[space].timeline;
  if (held.empty()) return {};
  const std::size_t last = last_step(held);
  const double growth = held[last] - held.front();
  const auto first = static_cast<std::size_t>(
      std::ranges::find_if(held, [&](double bytes) { return bytes > held.front() + growth / 50; }) - held.begin());
  if (growth < kLeastGrowth * kTo || first + held.size() / 4 > last) return {};
  const auto at = [&](std::size_t quarter) { return held[first + (last - first) * quarter / 4]; };
  for (std::size_t quarter = 0; quarter < 4; ++quarter) {
    if (at(quarter + 1) - at(quarter) < growth / 16) return {};
  }
  const double growing_s = seconds * static_cast<double>(last - first) / static_cast<double>(held.size());
  return {&line, space, growth, (at(4) - at(0)) / growing_s};
}

GrowingLine fastest_growing(const MemoryProfile& memory) {
  GrowingLine best;
  for (const MemoryLine& line : memory.lines) {
    for (const std::size_t space : {kHost, kGpu}) {
      const GrowingLine one = growth_of(line, space, to_seconds(memory.time.to - memory.time.from));
      if (one.bytes > best.bytes) best = one;
    }
  }
  return best;
}

bool is_in_loop(const MemoryLine& line, const MemoryProfile& memory) {
  const auto has_passes = [&](const CallFrame& code) {
    const LoopFacts facts = PythonSource(memory.files.at(code.file).code).loops_around(code.line.value_or(0));
    return facts.is_in_loop && !facts.is_comprehension;
  };
  return has_passes(line.code) || std::ranges::any_of(line.callers, has_passes);
}

// Judged by the lap's second half, as imports read files too.
bool is_loading(const GrowingLine& growing, const RuleContext& context) {
  return context.curve().part(0.6, kTo).rate(Metric::kRead) > growing.pace / 20;
}

// The very end is left out, since a script's main function frees all that it has as it returns.
bool is_never_freed(const GrowingLine& growing, const RuleContext& context) {
  const MemoryProfile later = context.read_memory(/*to_outermost_end=*/true);
  return std::ranges::any_of(later.lines, [&](const MemoryLine& line) {
    const std::vector<double>& held = line.held[growing.space].timeline;
    return line.code.file == growing.line->code.file && line.code.line == growing.line->code.line && !held.empty() &&
           std::ranges::max(std::span(held).subspan(last_step(held))) >= 0.9 * growing.bytes;
  });
}

std::string time_to_limit(const RuleContext& context, double pace) {
  if (!context.memory_limit_bytes) return "";
  const double room = *context.memory_limit_bytes - context.curve().highest(Metric::kUnreclaimable).value_or(0);
  return fmt::format("; at that pace it would reach the limit in {}", format_seconds(std::max(room, 0.0) / pace));
}

Finding kept_graphs(const RuleContext& context, double pace, bool on_host, std::optional<SourceLocation> source) {
  return {
      .id = "leak",
      .evidence = fmt::format("{}memory grew steadily by {} a second, since the model's results keep its activations "
                              "for a backward pass that never comes{}",
                              on_host ? "" : "GPU ", format_bytes(pace), on_host ? time_to_limit(context, pace) : ""),
      .advice = "Run the model under torch.no_grad(), or keep result.detach() in place of the result",
      .source = std::move(source)};
}

}  // namespace

Verdict leak(const RuleContext& context) {
  if (context.model == nullptr) return std::nullopt;
  const OptionalDouble pace = steady_growth(context);
  // Memory that an allocator has kept hides the growth, so a profile of this lap alone is always read.
  const bool may_grow = context.model->samples.overhead || context.floor_growth() >= kLeastGrowth / 2;
  const MemoryProfile memory = context.read_memory && may_grow ? context.read_memory(false) : MemoryProfile();
  const GrowingLine growing = fastest_growing(memory);
  std::optional<SourceLocation> source;
  if (growing.line != nullptr) {
    const SourceFile& file = memory.files.at(growing.line->code.file);
    source = {file.name, growing.line->code.line.value_or(0), std::string(file.line(growing.line->code.line))};
  }
  const bool on_host = growing.space == kHost;
  if (growing.line != nullptr && growing.line->makes_activations) {
    if (!context.builds_unused_graphs()) return std::nullopt;
    return kept_graphs(context, on_host ? pace.value_or(growing.pace) : growing.pace, on_host, source);
  }
  if (const double activations = activation_bytes(*context.model); pace && activations >= kLeastGrowth / 4 &&
                                                                   *pace * context.wall_s >= 0.6 * activations &&
                                                                   context.builds_unused_graphs())
    return kept_graphs(context, *pace, true, source ? source : context.busiest_line({SampleState::kNative}));

  if (growing.line == nullptr || !is_in_loop(*growing.line, memory)) return std::nullopt;
  const Keeping keeping =
      PythonSource(memory.files.at(growing.line->code.file).code).keeping_of(growing.line->code.line.value_or(0));
  if (keeping == Keeping::kOnlyASlice) {
    return Finding{.id = "leak",
                   .evidence = fmt::format(
                       "each pass of the loop keeps a slice of this line's result, and with it all the rest: {} in all",
                       format_bytes(growing.bytes)),
                   .advice = "Keep a copy of the slice, from copy() or clone()",
                   .source = source};
  }
  if (keeping == Keeping::kReadLater || is_loading(growing, context) || !is_never_freed(growing, context))
    return std::nullopt;
  return Finding{.id = "leak",
                 .evidence = fmt::format("this line keeps more {}memory with every pass of its loop, {} a second, and "
                                         "holds {} by the end{}",
                                         on_host ? "" : "GPU ", format_bytes(growing.pace),
                                         format_bytes(growing.line->held[growing.space].highest),
                                         on_host ? time_to_limit(context, growing.pace) : ""),
                 .advice =
                     "If you don't need all of that later, keep only a summary or the last few, or write each "
                     "part to a file",
                 .source = source};
}

}  // namespace laptime::inline analysis::inline advice
