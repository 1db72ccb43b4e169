#include "collect/monitor/metric_sensor.h"

#include <cmath>

#include "base/numbers.h"
#include "format/step_tables.h"
#include "format/tables.h"

namespace laptime::inline collect::inline monitor {
namespace {

// Samples are whole numbers, so a column has fixed point: eight digits of its first value, and ten more above.
double scale_for(double first) {
  const double exponent = std::isnormal(first) ? std::clamp(std::floor(std::log10(std::abs(first))), -30.0, 30.0) : 0;
  // A tiny first value, as of a rate that warms up, gives up digits to leave room.
  return std::pow(10.0, std::max(exponent - 8, std::min(exponent - 2, -12.0)));
}

}  // namespace

void MetricSensor::read(Nanos now, Sample& sample) {
  const std::span<MetricBoard::Slot> slots = board_->slots();
  changes_seen_.resize(slots.size());
  for (std::size_t index = 0; index < slots.size(); ++index) {
    const std::int64_t changes = slots[index].changes;
    if (std::exchange(changes_seen_[index], changes) == changes) continue;
    const double value = slots[index].value;
    const auto [column, is_new] = columns_.try_emplace(std::string(slots[index].name()));
    if (is_new) {
      const std::string name = std::string(kUserMetricPrefix) + column->first;
      column->second = sample.gauge(name, scale_for(value));
      file_->add_row(tables::metrics(), now, {name, column->first, "", column->first});
    }
    sample.set(column->second, to_whole(value / sample.columns()[column->second].scale));
  }
}

}  // namespace laptime::inline collect::inline monitor
