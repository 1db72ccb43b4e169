#include "sensors/process_tree.h"

#include <fmt/format.h>

#include <map>

namespace laptime {

ProcessTree::ProcessTree(const SystemRoot& root, pid_t top, PolledFile::Keep keep)
    : group_(root, keep),
      top_(top),
      kernel_lists_children_(path_exists(root.proc(top, fmt::format("task/{}/children", top)))) {
  group_.add(top);
}

void ProcessTree::adopt(pid_t pid) {
  std::erase_if(adopted_, [this](pid_t other) { return group_.find(other) == nullptr; });
  adopted_.insert(pid);
  group_.add(pid);
  // Its children are not new to the machine.
  new_processes_ = {};
}

bool ProcessTree::refresh(bool thorough) {
  const bool steady = group_.refresh(thorough, [this](Process& member) {
    if (kernel_lists_children_) member.list_children(found_, Process::Threads::kMain);
    add_found();
  });
  expel_helpers();
  return steady;
}

void ProcessTree::visit_threads() {
  for (Process& member : group_.members()) {
    // Adopting an orphan doesn't wake a process.
    const bool is_top = member.pid() == top_ || adopted_.contains(member.pid());
    if (is_top && kernel_lists_children_) member.list_children(found_, Process::Threads::kMain);
    if (!member.take_has_run()) continue;
    member.read_waits();
    if (kernel_lists_children_) member.list_children(found_, Process::Threads::kOthers);
  }
  if (!kernel_lists_children_) scan_for_children();
  add_found();
}

bool ProcessTree::refresh_exactly() {
  if (!kernel_lists_children_) scan_for_children();
  const bool steady = group_.refresh(/*thorough=*/true, [this](Process& member) {
    if (!kernel_lists_children_ || !member.take_has_run()) return;
    member.list_threads();
    member.list_children(found_, Process::Threads::kAll);
    add_found();
  });
  expel_helpers();
  return steady;
}

void ProcessTree::add_found() {
  for (const pid_t pid : found_) group_.add(pid);
  found_.clear();
}

// For kernels built without CONFIG_PROC_CHILDREN.
void ProcessTree::scan_for_children() {
  std::multimap<pid_t, pid_t> by_parent;
  for (const pid_t pid : new_processes_.scan(group_.root())) {
    if (const auto stat = read_stat(group_.root(), pid)) {
      by_parent.emplace(stat->parent, pid);
    }
  }
  for (const Process& member : group_.members()) {
    const auto [first, last] = by_parent.equal_range(member.pid());
    for (auto child = first; child != last; ++child) group_.add(child->second);
  }
}

void ProcessTree::expel_helpers() {
  for (const Process& member : group_.members()) {
    const std::string& name = member.stat().name;
    if (member.pid() != top_ && (name == kMonitorName || name == kWitnessName)) found_.push_back(member.pid());
  }
  for (const pid_t pid : found_) group_.expel(pid);
  found_.clear();
}

}  // namespace laptime
