#include "analysis/stacks/last_stacks.h"

#include <ranges>

#include "analysis/stacks/hang.h"
#include "format/stack_tables.h"

namespace laptime::inline analysis::inline stacks {
namespace {

using Run = MonitoredStacks::Run;

// For each process that was sampled in the window, when it last ran Python code.
std::map<const MonitoredStacks::Process*, Nanos> last_sightings(const MonitoredStacks& stacks, const Window& window) {
  std::map<const MonitoredStacks::Process*, Nanos> last;
  stacks.for_each_run(window, [&](const Run& run) {
    if (run.stack != 0) last[run.thread->process] = std::max(last[run.thread->process], run.end);
  });
  return last;
}

std::vector<Run> runs_of(const MonitoredStacks& stacks, const MonitoredStacks::Process* process, Nanos time) {
  std::vector<Run> runs = stacks.runs_at(time, kLastSampleSlack);
  std::erase_if(runs, [&](const Run& run) { return run.thread->process != process; });
  return runs;
}

}  // namespace

LastStacks last_stacks(const Recording& recording, const Summary& summary) {
  // A launcher ends its ranks one after the other.
  constexpr Nanos kLongestEnding = 60 * kSecond;
  const AllMonitoredStacks stacks = read_monitored_stacks(recording, &summary.job);
  const Sources sources(recording);
  LastStacks last;
  if (summary.header.live) {
    last.moment = LastStacks::Moment::kNow;
    for (const auto& host : stacks) {
      const Nanos now = recording.since_start(host->monitor(), host->monitor().latest());
      host->add_to(last.snapshot, host->runs_at(now), sources, now);
      last.time = std::max(last.time, now);
    }
  } else if (const std::vector<Hang> hangs = find_hangs(recording, summary); !hangs.empty()) {
    last = {LastStacks::Moment::kHang, hangs.front().time,
            snapshot_at(stacks, sources, hangs.front().time, kLastSampleSlack)};
  } else {
    for (const auto& host : stacks) {
      const Nanos end = host->last_sample();
      std::map<std::int64_t, std::pair<const MonitoredStacks::Process*, Nanos>> oldest_first;
      for (const auto& entry : last_sightings(*host, {end - kLongestEnding, end}))
        oldest_first[entry.first->id] = entry;
      for (const auto& [process, time] : oldest_first | std::views::values) {
        if (time >= end - kSecond || (process->facts.rank && !process->facts.is_forked))
          host->add_to(last.snapshot, runs_of(*host, process, time), sources, time);
      }
      last.time = std::max(last.time, end);
    }
  }
  for (const RecordedNote& note : summary.notes) {
    if (note.topic == kStacksTopic) last.snapshot.notes.push_back(note.detail + "; " + note.remedy);
  }
  return last;
}

std::vector<SnapshotFrame> stack_at_death(const Recording& recording, const Lap& lap) {
  // Near its memory's limit a process may stall for long, and so do the reads of its memory.
  constexpr Nanos kLongestAgony = 30 * kSecond;
  const Stream* monitor = recording.monitor_of(*lap.stream);
  if (monitor == nullptr) return {};
  const MonitoredStacks stacks(recording, *monitor, nullptr);
  const Nanos end = recording.since_start(*lap.stream, lap.end);
  // A command's thread is the first of its process, which with `--pid` is not the writer.
  const pid_t pid = lap.kind == lap_kind::kCommand ? lap.thread : lap.stream->writer().process.pid;
  const MonitoredStacks::Process* victim = nullptr;
  Nanos seen = std::max(end - kLongestAgony, recording.since_start(*lap.stream, lap.start));
  const Nanos earliest = seen;
  // Under `laptime run` and the wrapper kernel, the lap is that of the process's parent.
  for (const auto& [process, time] : last_sightings(stacks, {earliest, end})) {
    const bool is_it = process->facts.pid == pid;
    const bool has_found_it = victim != nullptr && victim->facts.pid == pid;
    const bool is_child = process->facts.parent == pid && !process->facts.is_forked && !has_found_it && time >= seen;
    if (is_it || is_child) std::tie(victim, seen) = std::pair(process, time);
  }
  const std::vector<Run> runs = runs_of(stacks, victim, seen);
  if (runs.empty()) return {};
  // A thread that waits neither crashes nor allocates.
  const Run& run = *std::ranges::max_element(runs, {}, [&](const Run& one) {
    return std::tuple(one.wait == ThreadWait::kRunning, one.thread->id == lap.thread,
                      one.thread->id == victim->facts.pid);
  });
  return stacks.frames_of(run.stack, Sources(recording), seen);
}

}  // namespace laptime::inline analysis::inline stacks
