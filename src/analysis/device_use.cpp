#include "analysis/device_use.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.h"

namespace laptime {
namespace {

// Asks once for each name.
class NameTest {
 public:
  NameTest(const TextPool& texts, bool (*test)(std::string_view))
      : texts_(&texts), test_(test), answers_(texts.size()) {}

  bool operator()(TextId name) {
    std::optional<bool>& answer = answers_[name];
    if (!answer) answer = test_((*texts_)[name]);
    return *answer;
  }

 private:
  const TextPool* texts_;
  bool (*test_)(std::string_view);
  std::vector<std::optional<bool>> answers_;
};

// The host waited for the device, and only then went on.
struct Stall {
  Interval time;
  TextId operator_name = 0;
};

bool waits_for_device(std::string_view call) {
  return holds_any(call, {"Synchronize", "MemcpyWithStream"}) || call == "cudaMemcpy" || call == "hipMemcpy";
}

// By their ends. A wait outside all operators is one that the program, or its profiler, has asked for.
std::vector<Stall> find_stalls(const OperatorLog& log, const Attribution& places) {
  NameTest waits(log.texts, waits_for_device);
  std::vector<Stall> stalls;
  for (SpanIndex index = 0; index < log.spans.size() && !log.work.empty(); ++index) {
    const HostSpan& span = log.spans[index];
    SpanIndex op = places.spans[index].op;
    if (span.kind != SpanKind::kLaunch || op == kNoSpan || !waits(span.name)) continue;
    // A copy to the host waits before its Synchronize, so the whole operator is the stall.
    const Interval time{log.spans[op].start, span.end()};
    for (SpanIndex outer = op; outer != kNoSpan; outer = places.spans[outer].parent) {
      if (log.texts[log.spans[outer].name].starts_with("aten::")) op = outer;
    }
    stalls.push_back({time, log.spans[op].name});
  }
  std::ranges::sort(stalls, {}, [](const Stall& stall) { return stall.time.to; });
  return stalls;
}

// Takes one device's work, in the order of its start.
class DeviceTally {
 public:
  DeviceTally(const OperatorLog& log, const Intervals& loading, std::span<const Stall> stalls)
      : texts_(&log.texts),
        loading_(&loading),
        stalls_(stalls),
        is_collective_(log.texts, is_collective_kernel),
        uses_tensor_cores_(log.texts, uses_tensor_cores) {}

  void add(const DeviceWork& work, const HostSpan* launch) {
    if (busy_until_ && work.start > *busy_until_) explain_gap({*busy_until_, work.start}, launch);
    const Nanos from = std::max(work.start, busy_until_.value_or(work.start));
    use_.busy += std::max<Nanos>(work.end() - from, 0);
    busy_until_ = std::max(work.end(), from);
    if (work.kind == WorkKind::kMemset) use_.memset += work.length;
    if (work.kind == WorkKind::kCopy) {
      ++use_.copies;
      use_.copy += work.length;
    }
    if (work.kind != WorkKind::kKernel) return;
    ++use_.kernels;
    use_.kernel += work.length;
    if (uses_tensor_cores_(work.name)) use_.tensor_core += work.length;
    if (launch != nullptr) delays_.push_back(std::max<Nanos>(work.start - launch->end(), 0));
    (is_collective_(work.name) ? communicating_ : computing_).push_back({work.start, work.end()});
  }

  DeviceUse finish() {
    const Intervals computing(std::move(computing_));
    const Intervals communicating(std::move(communicating_));
    use_.communication = communicating.length();
    for (const Interval& part : communicating.parts())
      use_.exposed_communication += part.to - part.from - computing.length_within(part);
    const auto middle = delays_.begin() + std::ssize(delays_) / 2;
    std::ranges::nth_element(delays_, middle);
    if (!delays_.empty()) use_.launch_delay = *middle;
    sum_up_gaps();
    return use_;
  }

 private:
  void explain_gap(Interval gap, const HostSpan* launch) {
    if (launch == nullptr) {
      use_.idle_unknown += gap.to - gap.from;
      return;
    }
    const Nanos launched = std::clamp(launch->end(), gap.from, gap.to);
    const Nanos input = loading_->length_within({gap.from, launched});
    use_.idle_input += input;
    use_.idle_host += launched - gap.from - input;
    use_.idle_queued += gap.to - launched;

    Nanos left = launched - gap.from - input;
    for (; !stalls_.empty() && stalls_.front().time.to <= launched; stalls_ = stalls_.subspan(1)) {
      const Stall& stall = stalls_.front();
      // The host could have been ahead by as long as it waited for a busy device.
      lead_ = std::max<Nanos>(std::min(stall.time.to, gap.from) - stall.time.from, 0);
      last_stall_ = stall.operator_name;
      ++use_.stalls;
    }
    const Nanos hidden = std::min(left, lead_);
    lead_ -= hidden;
    left -= hidden;
    if (hidden > 0) after_stalls_[last_stall_] += hidden;
    use_.idle_after_stalls += hidden;
    if (left > kLongGap) long_gaps_.push_back(static_cast<double>(left));
    if (left <= kLongGap) use_.idle_between_launches += left;
  }

  void sum_up_gaps() {
    constexpr std::size_t kFewestGaps = 4;
    if (long_gaps_.size() >= kFewestGaps) {
      std::ranges::sort(long_gaps_, std::greater());
      for (const double gap : long_gaps_)
        use_.idle_in_long_gaps += std::llround(std::min(gap, 1.5 * long_gaps_[kFewestGaps - 1]));
    }
    const auto worst = std::ranges::max_element(after_stalls_, {}, [](const auto& entry) { return entry.second; });
    if (worst != after_stalls_.end()) use_.stalling_operator = (*texts_)[worst->first];
  }

  static constexpr Nanos kLongGap = kMillisecond;

  const TextPool* texts_;
  const Intervals* loading_;
  std::span<const Stall> stalls_;  // those still to come
  Nanos lead_ = 0;
  TextId last_stall_ = 0;
  std::map<TextId, Nanos> after_stalls_;
  std::vector<double> long_gaps_;
  NameTest is_collective_;
  NameTest uses_tensor_cores_;
  DeviceUse use_;
  std::optional<Nanos> busy_until_;
  std::vector<Interval> computing_;
  std::vector<Interval> communicating_;
  std::vector<Nanos> delays_;
};

void add_launched_kernels(const OperatorLog& log, const Attribution& places, std::vector<StepUse>& steps) {
  for (std::size_t index = 0; index < log.work.size(); ++index) {
    const DeviceWork& work = log.work[index];
    const SpanIndex launch = places.work[index].launch;
    const Nanos time = launch != kNoSpan ? log.spans[launch].start : work.start;
    const auto after = std::ranges::upper_bound(steps, time, {}, &StepUse::start);
    if (work.kind != WorkKind::kKernel || after == steps.begin()) continue;
    if (StepUse& step = *std::prev(after); time < step.start + step.wall)
      step.kernel = step.kernel.value_or(0) + work.length;
  }
}

}  // namespace

// cuBLAS, cuDNN and CUTLASS name the instruction or its shape; Tensile names AMD's matrix instruction.
bool uses_tensor_cores(std::string_view name) {
  if (holds_any(name, {"ffma", "simt"})) return false;
  return holds_any(name, {"s884",      "h884",      "s1688", "h1688",    "c1688",  "i8816",    "16816",
                          "hmma",      "imma",      "wmma",  "gmma",     "xmma",   "tensorop", "nvjet",
                          "flash_fwd", "flash_bwd", "fmha",  "attn_fwd", "_MI16x", "_MI32x",   "_xdl"});
}

PhaseTimes phase_times(const OperatorLog& log, const Attribution& places) {
  std::array<std::vector<Interval>, kPhases> parts;
  SpanIndex before = kNoSpan;
  const auto is_in_module = [&](SpanIndex index) {
    return places.spans[index].phase == Phase::kForward && log.texts[log.spans[index].scope].starts_with("/:");
  };
  for (SpanIndex index = 0; index < log.spans.size(); ++index) {
    const HostSpan& span = log.spans[index];
    const SpanPlace& place = places.spans[index];
    const bool begins = place.parent == kNoSpan || places.spans[place.parent].phase != place.phase;
    if (!begins || place.phase == Phase::kOther || span.kind == SpanKind::kLaunch || span.kind == SpanKind::kHelp)
      continue;
    // Modules have no spans of their own, and the Python between their operators is theirs too.
    const bool goes_on =
        before != kNoSpan && log.spans[before].thread == span.thread && is_in_module(before) && is_in_module(index);
    parts[static_cast<std::size_t>(place.phase)].push_back({goes_on ? log.spans[before].start : span.start, place.end});
    before = index;
  }
  PhaseTimes times;
  for (std::size_t phase = 0; phase < kPhases; ++phase) times[phase] = Intervals(std::move(parts[phase]));
  return times;
}

std::vector<DeviceUse> device_uses(const OperatorLog& log, const Attribution& places, const PhaseTimes& phases) {
  const std::vector<Stall> stalls = find_stalls(log, places);
  std::map<std::int64_t, DeviceTally> tallies;
  for (std::size_t index = 0; index < log.work.size(); ++index) {
    const DeviceWork& work = log.work[index];
    if (work.kind == WorkKind::kCountedKernel) continue;
    const SpanIndex launch = places.work[index].launch;
    tallies.try_emplace(work.device, log, phases[static_cast<std::size_t>(Phase::kDataLoading)], stalls)
        .first->second.add(work, launch != kNoSpan ? &log.spans[launch] : nullptr);
  }
  std::vector<DeviceUse> uses;
  for (auto& [device, tally] : tallies) {
    DeviceUse& use = uses.emplace_back(tally.finish());
    use.index = device;
    if (const auto name = log.device_names.find(device); name != log.device_names.end())
      use.name = log.texts[name->second];
  }
  return uses;
}

std::vector<StepUse> step_uses(const OperatorLog& log, const Attribution& places, const PhaseTimes& phases) {
  std::vector<StepUse> steps;
  for (const HostSpan& span : log.spans) {
    if (span.kind == SpanKind::kStep)
      steps.push_back({.name = std::string(log.texts[span.name]), .start = span.start, .wall = span.length});
  }
  std::ranges::sort(steps, {}, &StepUse::start);
  constexpr auto kOther = static_cast<std::size_t>(Phase::kOther);
  for (StepUse& step : steps) step.phases[kOther] = step.wall;
  // Each phase gets what it adds to those before it.
  Intervals covered;
  for (std::size_t phase = 0; phase < kOther && !steps.empty(); ++phase) {
    covered = covered.with(phases[phase]);
    for (StepUse& step : steps) {
      const Nanos left = step.wall - covered.length_within({step.start, step.start + step.wall});
      step.phases[phase] = std::exchange(step.phases[kOther], left) - left;
    }
  }
  add_launched_kernels(log, places, steps);
  return steps;
}

}  // namespace laptime
