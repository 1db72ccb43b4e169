// The interpreter takes the time: in a loop over elements or rows, or between operators that do very little.
#include "advice/rules.h"

namespace laptime::advice {
namespace {

// How much faster the same arithmetic is on whole arrays, at the least.
constexpr double kVectorGain = 30;
constexpr double kLeastOverheadSeconds = 0.4;
constexpr double kBatchFactor = 16, kManyOperatorsPerSecond = 25'000;
// A line with more Python than this makes only short native calls, and their time is mostly that of calling.
constexpr double kLeastPythonShare = 0.2, kCallingPerPython = 3;
// Arrays don't replace calls to the kernel.
constexpr double kMostSystemShare = 0.25;

struct LineTime {
  double python_s = 0;
  double native_s = 0;
  double system_s = 0;  // a part of native_s
  double in_pandas_s = 0;
  double in_others_s = 0;  // Python in libraries that arrays can't replace
  bool is_in_main_process = false;

  double overhead_s() const {
    if (python_s < kLeastPythonShare * (python_s + native_s) || in_others_s > python_s / 2) return 0;
    if (system_s > kMostSystemShare * (python_s + native_s)) return 0;
    return python_s + std::min(native_s, kCallingPerPython * python_s);
  }
};

bool is_setting_up(const ModelSummary& model, Frames frames) {
  return std::ranges::any_of(frames, [&](const CodeLine& code) {
    return !code.is_users && (model.texts[code.function] == "<module>" ||
                              holds_any(model.texts[code.file], {"/_dynamo/", "/_inductor/"}));
  });
}

std::map<CodeLine, LineTime> times_of_lines(const ModelSummary& model) {
  std::map<CodeLine, LineTime> lines;
  for_each_stack(model, [&](Frames frames, ThreadGroup group, const Hotspot& spot, double seconds) {
    const auto own = std::ranges::find_if(frames, &CodeLine::is_users);
    if (own == frames.end() || spot.state == SampleState::kWaiting || spot.state == SampleState::kSpin ||
        is_setting_up(model, frames))
      return;
    LineTime& line = lines[*own];
    const bool is_python = spot.state == SampleState::kPython;
    (is_python ? line.python_s : line.native_s) += seconds;
    if (spot.state == SampleState::kSystem) line.system_s += seconds;
    line.is_in_main_process |= group != ThreadGroup::kOtherProcesses;
    if (own == frames.begin()) return;
    const std::string_view library = model.texts[std::prev(own)->file];
    if (holds_any(library, {"/pandas/"})) line.in_pandas_s += seconds;
    if (is_python && !holds_any(library, {"/pandas/", "/numpy/", "/random.py"})) line.in_others_s += seconds;
  });
  return lines;
}

// A library's own function, such as read_csv, is not the user's loop.
bool is_loop(const SourcePlace& place, const LineTime& time) {
  if (place.code.starts_with("import ") || place.code.starts_with("from ")) return false;
  return time.in_pandas_s < (time.python_s + time.native_s) / 2 ||
         !holds_any(place.code, {"read_", ".to_", "merge(", "sort_", "plot"});
}

Verdict loops(const Scene& scene) {
  double of_main_s = 0;
  double of_workers_s = 0;
  double in_pandas_s = 0;
  std::pair<double, SourcePlace> worst;
  for (const auto& [code, time] : times_of_lines(*scene.model)) {
    if (time.overhead_s() == 0 || !is_loop(scene.place_of(code), time)) continue;
    (time.is_in_main_process ? of_main_s : of_workers_s) += time.overhead_s();
    in_pandas_s += time.in_pandas_s;
    if (time.overhead_s() > worst.first) worst = {time.overhead_s(), scene.place_of(code)};
  }
  // A process runs one thread's Python at a time, while workers share the wall time with all else.
  const double cpu_s = std::max(useful_cpu_s(scene), scene.wall_s);
  const double busy = std::clamp(
      scene.curve().rate(Signal::kCpu).value_or(1) + scene.curve().rate(Signal::kQueued).value_or(0), 0.1, 1.0);
  const double waited_for_core = std::clamp(busy * scene.wall_s / std::max(useful_cpu_s(scene), 1e-9), 1.0, 3.0);
  const bool helps_loader = scene.model->steps.size() > 2 && !scene.has_ranks;
  const double overhead_s =
      std::min((of_main_s + (helps_loader ? 0 : of_workers_s * scene.wall_s / cpu_s)) * waited_for_core, scene.wall_s);
  if (overhead_s < 0.3 * scene.wall_s || overhead_s < kLeastOverheadSeconds) return std::nullopt;
  const bool is_pandas = in_pandas_s > (of_main_s + of_workers_s) / 3;
  Finding finding =
      scene.delay("python-overhead", overhead_s * (1 - 1 / kVectorGain),
                  fmt::format("{} of the time goes to Python and its short calls{}", percent(overhead_s / scene.wall_s),
                              is_pandas ? " into pandas" : ""),
                  is_pandas ? "Work on whole columns, not row by row"
                            : "Replace the loop with operations on whole arrays, or compile it with Numba");
  finding.source = worst.second;
  return finding;
}

Verdict tiny_operators(const Scene& scene) {
  const ModelSummary& model = *scene.model;
  const std::optional<Steps> steps = typical_step(scene);
  const double loop_s = std::min(steps ? steps->total_s : scene.wall_s, scene.wall_s);
  double calls = 0;
  double flops = 0;
  for (const OperatorUse& use : model.operators) {
    calls += static_cast<double>(use.figures.calls);
    flops += use.figures.cost.value_or(OperatorCost()).flops;
  }
  double work_s = 0;  // in calls that are long enough to be real work
  for (const OperatorUse& use : model.operators) {
    for (const auto& [inputs, figures] : use.by_inputs)
      work_s += figures.self > figures.calls * 40 * kMicrosecond ? to_seconds(figures.self) : 0;
  }
  if (scene.has_ranks || calls < kManyOperatorsPerSecond * loop_s || work_s > 0.4 * loop_s) return std::nullopt;
  const double least_s = std::max(work_s, scene.roof != nullptr ? flops / scene.roof->peak("fp32") : 0);
  const double saving_s = (loop_s - least_s) * (1 - 1 / kBatchFactor);
  if (saving_s < 0.3 * scene.wall_s || saving_s < kLeastOverheadSeconds) return std::nullopt;
  const bool has_model = model.tree.layers().size() > 1;
  Finding finding =
      scene.delay("python-overhead", saving_s,
                  fmt::format("{} operators ran, one every {}, so calling them takes longer than their arithmetic",
                              format_number(calls), format_seconds(loop_s / calls)),
                  has_model ? fmt::format("Make the batches {:g} times as large", kBatchFactor)
                            : "Replace the loop with operations on whole tensors");
  finding.source = scene.busiest_line({SampleState::kPython, SampleState::kNative});
  return finding;
}

}  // namespace

Verdict python_overhead(const Scene& scene) {
  if (!scene.has_samples() || scene.has_devices()) return std::nullopt;
  const Verdict verdict = tiny_operators(scene);
  return verdict ? verdict : loops(scene);
}

}  // namespace laptime::advice
