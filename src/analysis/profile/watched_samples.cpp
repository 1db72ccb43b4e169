#include "analysis/profile/watched_samples.h"

#include <cmath>

namespace laptime::inline analysis::inline profile {

void WatchedSamples::add(const Window& window) {
  // So that a damaged file's sums don't overflow.
  constexpr Nanos kLongestSum = Nanos{1} << 52;
  stacks_->for_each_run_to_now(window, [&](const MonitoredStacks::Run& run) {
    const Process& process = *run.thread->process;
    const double share = run.share_within(window);
    const bool runs = run.wait == ThreadWait::kRunning;
    const bool counts = runs || stacks_->has_own_users_line(run.stack);
    if (run.stack == 0 || share <= 0 || (!counts && run.helpers == 0)) return;
    const auto part = [&](std::int64_t amount) { return std::llround(static_cast<double>(amount) * share); };
    OfProcess& sums = processes_.try_emplace(process.id, &process, OfProcess()).first->second.second;
    const auto add = [&](SampleState state, std::int64_t samples, Nanos time) {
      if (samples == 0 && time == 0) return;
      SampleCount& count =
          (run.thread->id == process.facts.pid ? sums.main_thread : sums.other_threads)[{run.stack, state}];
      count = {count.samples + samples, std::min(count.time + time, kLongestSum)};
      if (state == SampleState::kRunning) sums.running = std::min(sums.running + time, kLongestSum);
    };
    if (counts)
      add(runs ? SampleState::kRunning : SampleState::kWaiting, part(run.samples), part(run.weight - run.queued));
    if (counts) add(SampleState::kWaiting, 0, part(run.queued));
    add(SampleState::kRunning, 0, part(run.helpers));
    sums.threads.insert(run.thread->id);
    sums.has_users_lines |= stacks_->has_users_line(run.stack);
    torn_ += part(run.torn);
  });
}

void WatchedSamples::keep_only(const std::function<bool(const Process&, const OfProcess&)>& is_wanted) {
  std::erase_if(processes_, [&](const auto& entry) { return !is_wanted(*entry.second.first, entry.second.second); });
}

}  // namespace laptime::inline analysis::inline profile
