#pragma once

#include <set>

#include "store/monitored_stacks.h"

namespace laptime::inline analysis::inline profile {

struct SampleCount {
  std::int64_t samples = 0;
  Nanos time = 0;
};

// Sums up a monitor's stacks. As in a profile, a thread's waiting counts only in the user's code.
class WatchedSamples {
 public:
  using Process = MonitoredStacks::Process;
  struct OfProcess {
    std::map<std::pair<StackId, SampleState>, SampleCount> main_thread;
    std::map<std::pair<StackId, SampleState>, SampleCount> other_threads;
    std::set<std::int64_t> threads;
    Nanos running = 0;
    bool has_users_lines = false;
  };

  explicit WatchedSamples(const MonitoredStacks& stacks) : stacks_(&stacks) {}

  void add(const Window& window);
  void keep_only(const std::function<bool(const Process&, const OfProcess&)>& is_wanted);

  const MonitoredStacks& stacks() const { return *stacks_; }
  // The oldest first.
  const std::map<std::int64_t, std::pair<const Process*, OfProcess>>& processes() const { return processes_; }
  std::int64_t torn() const { return torn_; }

 private:
  const MonitoredStacks* stacks_;
  std::map<std::int64_t, std::pair<const Process*, OfProcess>> processes_;
  std::int64_t torn_ = 0;
};

}  // namespace laptime::inline analysis::inline profile
