#include "analysis/stacks/stack_groups.h"

#include <algorithm>
#include <map>

#include "analysis/stacks/waits.h"
#include "base/text.h"

namespace laptime::inline analysis::inline stacks {
namespace {

// All ranks are siblings, and so are the children of one process. A rank's own workers are not ranks.
using Family = std::pair<std::string_view, std::int64_t>;

std::optional<Family> family_of(const StackGroup::Member& member, const StackSnapshot& snapshot) {
  const SnapshotProcess& process = *member.process;
  const auto is_helper = [](const SnapshotFrame& frame) { return holds_any(frame.file, {"/resource_tracker.py"}); };
  if (member.thread->id != process.pid || std::ranges::any_of(member.thread->frames, is_helper)) return std::nullopt;
  const bool leads_rank = process.rank && std::ranges::none_of(snapshot.processes, [&](const SnapshotProcess& other) {
                            return other.pid == process.parent && other.host == process.host &&
                                   other.rank == process.rank && !other.python.empty();
                          });
  return leads_rank ? Family("", -1) : Family(process.host, process.parent);
}

}  // namespace

std::vector<StackGroup> group_stacks(const StackSnapshot& snapshot) {
  std::vector<StackGroup> groups;
  std::map<std::vector<SnapshotFrame>, std::size_t> indices;
  for (const SnapshotProcess& process : snapshot.processes) {
    for (const SnapshotThread& thread : process.python.empty() ? std::span<const SnapshotThread>() : process.threads) {
      const auto [index, is_new] = indices.try_emplace(thread.frames, groups.size());
      (is_new ? groups.emplace_back() : groups[index->second]).members.push_back({&process, &thread});
    }
  }
  std::vector<std::optional<Family>> families;
  std::map<std::optional<Family>, std::size_t> largest;
  for (const StackGroup& group : groups) {
    std::size_t& size = largest[families.emplace_back(family_of(group.members.front(), snapshot))];
    size = std::max(size, group.members.size());
  }
  std::vector<std::pair<std::tuple<bool, bool, bool, bool, std::size_t>, StackGroup>> keyed;
  for (std::size_t index = 0; StackGroup& group : groups) {
    const std::optional<Family>& family = families[index++];
    group.is_odd = family && group.members.size() < largest[family];
    const bool is_of_ranks = family == Family("", -1);
    // Between two groups of one size, the ranks in a collective wait for the others.
    keyed.emplace_back(std::tuple(!is_of_ranks, !group.is_odd, !family,
                                  is_of_ranks ? is_in_collective(group.first()) : users_frame(group.first()) == nullptr,
                                  group.is_odd || !family ? group.members.size() : 0),
                       std::move(group));
  }
  std::ranges::stable_sort(keyed, {}, [](const auto& entry) { return entry.first; });
  groups.clear();
  // Native frames part a group only now, since those of threads that run differ by chance and make none of them odd.
  for (const auto& [key, group] : keyed) {
    std::map<std::vector<NativeCall>, std::size_t> parts;
    for (const StackGroup::Member& member : group.members) {
      const auto [index, is_new] = parts.try_emplace(member.thread->native, groups.size());
      if (is_new) groups.push_back({.is_odd = group.is_odd});
      groups[index->second].members.push_back(member);
    }
  }
  return groups;
}

}  // namespace laptime::inline analysis::inline stacks
