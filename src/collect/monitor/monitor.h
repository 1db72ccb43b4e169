#pragma once

#include <memory>
#include <string>

#include "collect/ipc/segment_socket.h"
#include "collect/ipc/shared_segment.h"
#include "collect/monitor/client_watch.h"
#include "collect/monitor/downsampler.h"
#include "collect/monitor/event_drain.h"
#include "collect/monitor/exit_watch.h"
#include "collect/monitor/idle_backoff.h"
#include "collect/monitor/lap_processes.h"
#include "collect/monitor/peak_watch.h"
#include "collect/monitor/rank_watch.h"
#include "collect/monitor/sensor_set.h"
#include "collect/stacks/stack_watch.h"
#include "format/writer.h"

namespace laptime::inline collect::inline monitor {

// Samples the process trees of its owner and its clients, and their host, until the recording closes or the program is
// gone.
class Monitor {
 public:
  Monitor(const std::string& recording, const std::shared_ptr<SharedSegment>& segment, int socket);

  void run();

 private:
  bool wait_for_next_poll();
  void store_limits(const Limits& limits);
  void store_allotment(const Limits& limits);
  bool follow_bound_threads();
  void poll(bool forced);
  std::vector<StackTarget> stack_targets() const;
  void store(const Sample& sample, Nanos now);
  void store_findings(Nanos now);

  std::string recording_;
  SegmentHeader* page_;
  int socket_;
  SegmentServer server_;  // before the file, whose name tells others where to ask
  Writer writer_;
  SensorSet sensors_;
  ClientWatch clients_;
  ExitWatch exits_;
  LapProcesses lap_processes_;
  PeakWatch peak_watch_;
  RankWatch ranks_;
  IdleBackoff backoff_;
  Downsampler series_;
  EventDrain drain_;
  StackWatch stacks_;
  BlockBuilder* samples_ = nullptr;
  Nanos next_progress_ = 0;
  std::int64_t owners_threads_ = 0;
  std::int64_t gpus_stored_ = 0;
  std::set<std::string> topics_told_;
};

// Hands one line to the owner, who shows it to the user.
void tell_owner(int socket, const std::string& message);

}  // namespace laptime::inline collect::inline monitor
