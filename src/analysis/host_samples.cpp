#include "analysis/host_samples.h"

#include <fmt/format.h>

#include "recording/rows.h"
#include "recording/tables.h"

namespace laptime {
namespace {

// Unknown if any part is, since a partial sum would pass for the whole.
template <typename Part>
Figure sum_over(const std::vector<Series*>& all, const Part& part) {
  double sum = 0;
  for (Series* series : all) {
    const Figure value = part(*series);
    if (!value) return std::nullopt;
    sum += *value;
  }
  return all.empty() ? std::nullopt : Figure(sum);
}

// A lap that holds no sample takes the larger of those on either side.
Figure highest_level(Series& gauge, Nanos from, Nanos to) {
  if (const Figure inside = gauge.highest(from, to)) return inside;
  const auto before = gauge.at_or_before(from);
  const auto after = gauge.after(to);
  return before && after ? Figure(std::max(before->value, after->value)) : std::nullopt;
}

}  // namespace

HostSamples::HostSamples(const Stream& monitor)
    : monitor_(&monitor), run_queue_(&series("run_queue_threads")), throttled_(&series("throttled_cores")) {
  for_each_row(monitor, tables::gpus(), [&](const Row& row) {
    gpus_.push_back({monitor.writer().process.host, row.integer("index").value_or(0), row.string("vendor"),
                     row.string("name"), row.string("id"), row.number("memory_bytes"),
                     row.number("power_limit_mw", 1e-3), row.flag("includes_cpu")});
  });
  for (const RecordedGpu& gpu : gpus_) {
    const auto add = [&](std::vector<Series*>& to, std::string_view figure) {
      const std::string column = fmt::format("gpu{}_{}", gpu.index, figure);
      if (monitor.has_column(tables::kSamples, column)) to.push_back(&series(column));
    };
    add(gpu_busy_, "busy");
    add(gpu_memory_, "memory_bytes");
  }
  choose_energy_sources();
}

void HostSamples::choose_energy_sources() {
  const auto add = [&](const std::string& source) {
    Series& power = series(source + "_power_w");
    const bool was_read = source == "cpu" ? power.after(monitor_->writer().monotonic_anchor).has_value()
                                          : monitor_->has_column(tables::kSamples, source + "_power_w");
    if (was_read) {
      energy_sources_.push_back(source);
      power_.push_back(&power);
    }
    return was_read;
  };
  bool cpu_is_counted = false;
  for (const RecordedGpu& gpu : gpus_) cpu_is_counted |= add(fmt::format("gpu{}", gpu.index)) && gpu.includes_cpu;
  if (!cpu_is_counted) add("cpu");
}

Series& HostSamples::series(const std::string& column) {
  return series_.try_emplace(column, *monitor_, column).first->second;
}

void HostSamples::add_sampled(Nanos from, Nanos to, Measures& measures) {
  const auto growth = [&](Series& rate) { return rate.growth(from, to); };
  measures.estimate(Measure::kEnergy, sum_over(power_, growth));
  measures.estimate(Measure::kRunQueueWait, growth(*run_queue_));
  measures.estimate(Measure::kThrottled, growth(*throttled_));
  const Figure busy = sum_over(gpu_busy_, growth);
  measures.estimate(Measure::kGpuBusy, busy ? Figure(*busy / static_cast<double>(gpu_busy_.size())) : std::nullopt);
  measures.estimate(Measure::kGpuPeakMemory,
                    sum_over(gpu_memory_, [&](Series& gauge) { return highest_level(gauge, from, to); }));
}

void HostSamples::add_stand_ins(Nanos from, Nanos to, Measures& measures) {
  measures.estimate(Measure::kCpu, series("cpu_cores").growth(from, to));
  measures.estimate(Measure::kRead, series("read_bytes_per_s").growth(from, to));
  measures.estimate(Measure::kWrite, series("write_bytes_per_s").growth(from, to));
  measures.estimate(Measure::kStorageRead, series("storage_read_bytes_per_s").growth(from, to));
  measures.estimate(Measure::kStorageWrite, series("storage_write_bytes_per_s").growth(from, to));
  // The first sample's peak may be from before the lap.
  const auto first = series("memory_bytes").after(from);
  if (!first || first->time > to) return;
  const Figure later = series("peak_memory_bytes").highest(first->time, to);
  // A process that is gone holds nothing, which says nothing about its peak.
  if (const Figure peak = std::max({Figure(first->value), later, measures[Measure::kPeakMemory]}); peak > 0) {
    measures.estimate(Measure::kPeakMemory, peak);
  }
}

}  // namespace laptime
