#include "report/steps_view.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>

#include "base/text.h"
#include "base/units.h"

namespace laptime::inline report {

namespace {

std::vector<Cell> cells_of(std::string_view kind, const MonitoredSteps& sum) {
  std::vector<Cell> row{clipped(kind, 20), sum.count, sum.wall_s / static_cast<double>(sum.count)};
  double other_s = sum.wall_s;
  for (const OptionalDouble seconds : sum.parts_s) {
    row.push_back(seconds == 0 ? Cell::absent() : Cell(seconds ? OptionalDouble(*seconds / sum.wall_s) : std::nullopt));
    other_s -= seconds.value_or(0);
  }
  row.emplace_back(sum.wall_s > 0 ? std::max(other_s, 0.0) / sum.wall_s : 0);
  return row;
}

}  // namespace

std::string describe_throughput(const Throughput& throughput) {
  const auto amount = [](double rate, std::string_view what) {
    return fmt::format("{} {} a second", format_in(Unit::kAmount, rate), what);
  };
  std::vector<std::string> rates{amount(throughput.steps_per_s, fmt::format("{} steps", throughput.kind))};
  // Each step of decoding makes one token for each sample.
  if (throughput.samples_per_s && throughput.kind != step_kind::kDecode)
    rates.push_back(amount(*throughput.samples_per_s, "samples"));
  if (throughput.tokens_per_s) rates.push_back(amount(*throughput.tokens_per_s, "tokens"));
  return fmt::format("{}{}", fmt::join(rates, ", "), throughput.mfu ? ", MFU ~" + format_percent(throughput.mfu) : "");
}

Section timed_steps_section(std::span<const NumberedSteps> steps, const std::optional<Throughput>& throughput) {
  Section section{.heading = {throughput ? "Steps: " + describe_throughput(*throughput) : "Steps"},
                  .table = {"kind", {"steps", Unit::kCount}, {"each", Unit::kSeconds}}};
  for (const char* title : {"data loading", "forward", "backward", "optimizer", "checkpoints", "other"})
    section.table.columns.emplace_back(title, Unit::kShare);
  // In the order of their first appearance.
  std::vector<std::pair<std::string_view, MonitoredSteps>> sums;
  bool on_gpu = false;
  std::set<const Stream*> processes;
  for (const NumberedSteps& some : steps) {
    const std::string_view kind = some.is_steady ? some.kind : "warm-up";
    auto known = std::ranges::find(sums, kind, [](const auto& entry) { return entry.first; });
    if (known == sums.end()) known = sums.insert(known, {kind, {.count = 0}});
    MonitoredSteps& sum = known->second;
    sum.count += some.count;
    sum.wall_s += some.wall_s;
    for (std::size_t part = 0; part < sum.parts_s.size(); ++part) {
      if (const OptionalDouble seconds = some.parts_s[part])
        sum.parts_s[part] = sum.parts_s[part].value_or(0) + *seconds;
    }
    on_gpu |= some.on_gpu;
    processes.insert(some.stream);
  }
  for (const auto& [kind, sum] : sums | std::views::take(8)) section.table.add_row(cells_of(kind, sum));
  if (processes.size() > 1)
    section.footnote(fmt::format("The steps and the samples are summed over {} processes.", processes.size()));
  if (on_gpu) section.footnote("The shares are of the host's time. A wait for the GPU counts where the program waits.");
  if (section.table.has_unknowns())
    section.footnote("– is hidden inside compiled code or a graph, and counts as other.");
  if (throughput && throughput->mfu)
    section.footnote(printable(fmt::format("MFU is the model's FLOP/s as a share of {}.", throughput->peak)));
  return section;
}

}  // namespace laptime::inline report
