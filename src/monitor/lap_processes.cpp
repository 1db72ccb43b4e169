#include "monitor/lap_processes.h"

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "recording/tables.h"

namespace laptime {

bool LapProcesses::update(Nanos now, const TreeSensor& tree, Writer& writer) {
  std::vector<pid_t> parents;
  for (const Process& member : tree.group().members()) parents.push_back(member.stat().parent);
  std::ranges::sort(parents);

  bool any_ended = false;
  for (LapProcess& place : page_->lap_processes()) {
    const pid_t pid = place.pid;
    if (pid == 0) continue;
    const Process* process = tree.group().find(pid);
    if (process != nullptr && !process->stat().ended()) {
      serve(place, *process, std::ranges::binary_search(parents, pid), now, tree);
    } else if (process != nullptr || (kill(pid, 0) != 0 && errno == ESRCH)) {
      retire(place, now, writer);
      any_ended = true;
    }
  }
  previous_ = now;
  return any_ended;
}

void LapProcesses::serve(LapProcess& place, const Process& process, bool has_children, Nanos now,
                         const TreeSensor& tree) {
  const bool only_reaps = page_->attendance.find(process.pid(), Attendee::Kind::kSupervisor) != nullptr;
  Footprint footprint = tree.footprint();
  std::size_t counted = tree.counted().size();
  if (process.pid() != page_->owner || tree.has_adopted()) {
    std::vector<const Process*> below = has_children ? tree.group().subtree(process.pid()) : std::vector{&process};
    if (only_reaps) std::erase(below, &process);
    footprint = tree.memory().footprint(below);
    counted = below.size();
  }
  place.descendants_bytes = has_children ? footprint.bytes - (only_reaps ? 0 : process.resident().total()) : 0;
  if (only_reaps) has_children = counted > 1;

  // What was read before the process's last edge belongs to other laps.
  const Nanos last_edge = place.last_edge;
  if (last_edge > now) return;
  raise_to(place.peak_bytes, last_edge <= previous_ ? footprint.peak_bytes : footprint.bytes);
  if (has_children) place.had_children = true;
  seen_[process.pid()] = {now, place.peak_bytes};
}

void LapProcesses::retire(LapProcess& place, Nanos now, Writer& writer) {
  const LastSeen seen = seen_[place.pid];
  seen_.erase(place.pid);
  writer.add_row(tables::process_ends(), now,
                 {place.pid.load(), seen.time >= place.last_edge ? Reading(seen.peak_bytes) : std::nullopt});
  place.peak_bytes = place.descendants_bytes = place.descendants_spike = 0;
  place.had_children = false;
  place.descendants_traffic.take();
  place.own_traffic.take();
  place.pid = 0;
}

}  // namespace laptime
