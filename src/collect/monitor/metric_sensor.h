#pragma once

#include <map>

#include "collect/ipc/metric_board.h"
#include "collect/sensors/sensor.h"
#include "format/writer.h"

namespace laptime::inline collect::inline monitor {

// Gives each of the user's own metrics a column of the samples, and so a chart of the timeline.
class MetricSensor final : public Sensor {
 public:
  MetricSensor(MetricBoard& board, RowSink& file) : board_(&board), file_(&file) {}

  void read(Nanos now, Sample& sample) override;
  Nanos period() const override { return 0; }

 private:
  MetricBoard* board_;
  RowSink* file_;
  std::vector<std::int64_t> changes_seen_;
  std::map<std::string, Sample::Slot> columns_;
};

}  // namespace laptime::inline collect::inline monitor
