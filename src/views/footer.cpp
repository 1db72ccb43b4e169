#include "views/footer.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "base/units.h"
#include "views/markup.h"
#include "views/memory_text.h"
#include "views/sparkline.h"

namespace laptime {
namespace {

constexpr double kNearLimit = 0.85;
constexpr std::size_t kTextSparkline = 8;

Figure known(std::int64_t value) { return value != kUnknownPulse ? Figure(value) : std::nullopt; }

// Per second, between the first and the last pulse that have the total.
Figure mean_rate(std::span<const Pulse> pulses, std::int64_t Pulse::* total) {
  const auto first = std::ranges::find_if(pulses, [&](const Pulse& pulse) { return known(pulse.*total).has_value(); });
  if (first == pulses.end() || pulses.back().time <= first->time || !known(pulses.back().*total)) return std::nullopt;
  return static_cast<double>(pulses.back().*total - (*first).*total) / to_seconds(pulses.back().time - first->time);
}

class Line {
 public:
  void add(const std::string& words) {
    twin_.html +=
        fmt::format(R"({}<span style="white-space:nowrap">{}</span>)", twin_.html.empty() ? "" : " · ", words);
    twin_.text += (twin_.text.empty() ? "" : " · ") + words;
  }

  void add_curve(const std::vector<double>& values, double top, std::string_view colour, std::string_view description) {
    if (values.size() < 3) return;
    twin_.html += "&nbsp;" + sparkline_image(values, top, 56, 14, colour, description);
    twin_.text += " " + sparkline(highest_of_parts(values, kTextSparkline), top);
  }

  const Twin& twin() const { return twin_; }

 private:
  Twin twin_;
};

void add_memory(const Measures& measures, const Trail& trail, Line& line) {
  const Figure resident = measures[Measure::kPeakMemory];
  if (!resident) return;
  const Figure limit = known(trail.memory_limit_bytes);
  const MemoryUse use = memory_use_in(trail, resident);
  const bool has_mapped = is_worth_showing_apart(use.mapped_files, resident, limit);
  const bool has_tmpfs = is_worth_showing_apart(use.tmpfs, resident, limit);
  const bool differs = has_mapped || has_tmpfs;
  const double peak = differs ? use.unreclaimable.value_or(0) : *resident;
  std::vector<double> curve;
  for (const Pulse& pulse : trail.pulses()) {
    if (const Figure bytes = known(differs ? pulse.unreclaimable_bytes : pulse.peak_bytes)) curve.push_back(*bytes);
  }
  line.add(fmt::format("peak {}{}{}", differs || measures.is_estimate(Measure::kPeakMemory) ? "~" : "",
                       format_bytes(peak), limit ? " of " + format_bytes(limit) : ""));
  line.add_curve(curve, peak, kMemoryColour, "Memory over time");
  if (has_tmpfs) line.add(fmt::format("~{} of it in tmpfs files", format_bytes(use.tmpfs)));
  if (has_mapped) line.add(fmt::format("plus ~{} of mapped files", format_bytes(use.mapped_files)));
}

void add_gpu(std::span<const Pulse> pulses, Line& line) {
  Figure memory;
  for (const Pulse& pulse : pulses) memory = std::max(memory, known(pulse.gpu_memory_bytes));
  std::string words;
  if (const Figure busy = mean_rate(pulses, &Pulse::gpu_busy)) words = fmt::format(" ~{:.0f}%", *busy / kSecond * 100);
  if (memory) words += (words.empty() ? " " : ", ") + format_bytes(memory);
  if (!words.empty()) line.add("GPU" + words);
}

void add_waiting(std::span<const Pulse> pulses, double wall_s, Line& line) {
  const auto first =
      std::ranges::find_if(pulses, [](const Pulse& pulse) { return pulse.signals[Signal::kQueued].has_value(); });
  if (first == pulses.end()) return;
  const double waited_s =
      pulses.back().signals[Signal::kQueued].value_or(0) - first->signals[Signal::kQueued].value_or(0);
  if (is_long_wait(waited_s, wall_s)) line.add(fmt::format("~{} waiting for a core", format_seconds(waited_s)));
}

}  // namespace

Twin cell_footer(const Measures& measures, const Trail& trail) {
  const std::span<const Pulse> pulses = trail.pulses();
  std::vector<double> cores;
  for (std::size_t index = 1; index < pulses.size(); ++index) {
    cores.push_back(mean_rate(pulses.subspan(index - 1, 2), &Pulse::cpu).value_or(0) / kSecond);
  }
  const double wall = measures[Measure::kWall].value_or(0);
  const Figure cpus = known(trail.millicpus) ? Figure(static_cast<double>(trail.millicpus) / 1000) : std::nullopt;

  Line line;
  line.add(format_seconds(wall));
  if (const Figure cpu = measures[Measure::kCpu]; cpu && wall > 0) {
    line.add(fmt::format("{}{:.1f}{} core{}", measures.is_estimate(Measure::kCpu) ? "~" : "", *cpu / wall,
                         cpus ? fmt::format(" of {:g}", *cpus) : "", cpus == 1 ? "" : "s"));
    // Against the cores allowed, unless there are so many that the curve would be flat.
    const double busiest = cores.empty() ? 1 : std::max(std::ranges::max(cores), 1.0);
    line.add_curve(cores, std::min(cpus.value_or(busiest), 4 * busiest), kCpuColour, "CPU over time");
  }
  add_memory(measures, trail, line);
  add_gpu(pulses, line);
  add_waiting(pulses, wall, line);
  if (const Figure microwatts = mean_rate(pulses, &Pulse::energy_uj))
    line.add("~" + format_joules(*microwatts / 1e6 * wall));
  return {fmt::format(R"(<div class="laptime-footer" style="font:12px/18px system-ui,sans-serif;opacity:.75">{}</div>)",
                      line.twin().html),
          line.twin().text};
}

std::optional<Twin> memory_warning(const Trail& trail) {
  const Figure limit = known(trail.memory_limit_bytes);
  const Figure used = trail.pulses().empty() ? std::nullopt : known(trail.pulses().back().charged_bytes);
  if (!limit || !used || *used < *limit * kNearLimit) return std::nullopt;
  const std::string text = fmt::format(
      "Memory is at {} of the {} allowed ({:.0f}%). If it keeps growing, the kernel will be killed: interrupt the cell "
      "to keep your variables.",
      format_bytes(used), format_bytes(limit), *used / *limit * 100);
  return Twin{fmt::format(R"(<div class="laptime-warning" style="font:13px/20px system-ui,sans-serif;padding:4px 10px;)"
                          R"(border-left:3px solid {};background:rgba(217,130,43,0.15);">{}</div>)",
                          kMemoryColour, text),
              "laptime: " + text};
}

}  // namespace laptime
