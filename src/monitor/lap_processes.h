#pragma once

#include <map>

#include "monitor/channel.h"
#include "recording/writer.h"
#include "sensors/tree_sensor.h"

namespace laptime {

// Serves the processes that record laps: tells each the memory of its subtree, and writes down when one ends.
class LapProcesses {
 public:
  explicit LapProcesses(ChannelPage& page) : page_(&page) {}

  // `now` is when the tree's reading began. True if a process has ended.
  bool update(Nanos now, const TreeSensor& tree, Writer& writer);

 private:
  struct LastSeen {
    Nanos time = 0;
    std::int64_t peak_bytes = 0;  // since the process's last edge
  };

  void serve(LapProcess& place, const Process& process, bool has_children, Nanos now, const TreeSensor& tree);
  void retire(LapProcess& place, Nanos now, Writer& writer);

  ChannelPage* page_;
  std::map<pid_t, LastSeen> seen_;
  Nanos previous_ = 0;
};

}  // namespace laptime
