#include "report/stacks_view.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analysis/advice/finding.h"
#include "analysis/stacks/hang.h"
#include "analysis/stacks/stack_groups.h"
#include "analysis/stacks/waits.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "store/symbol_names.h"
#include "table/table_builder.h"
#include "table/table_json.h"

namespace laptime::inline report {
namespace {

// A library's file goes by its place in its package.
std::string_view short_path(const SnapshotFrame& frame) {
  const std::string_view file = frame.file;
  const std::size_t packages = file.rfind("-packages/");
  const std::size_t folder = packages != std::string_view::npos ? packages : file.rfind("/python3.");
  return frame.is_users || folder == std::string_view::npos ? file : file.substr(file.find('/', folder + 1) + 1);
}

std::string name_members(const StackGroup& group, bool has_hosts) {
  static constexpr std::size_t kMostNamed = 6;
  std::set<std::int64_t> ranks;
  std::vector<std::string> processes;
  std::vector<std::string> names;
  const auto add_once = [](std::vector<std::string>& to, std::string text) {
    if (std::ranges::count(to, text) == 0) to.push_back(std::move(text));
  };
  for (const auto& [process, thread] : group.members) {
    if (const auto rank = process->rank) ranks.insert(*rank);
    add_once(processes, fmt::format("{}{}", process->pid, has_hosts ? " on " + printable(process->host) : ""));
    add_once(names, clipped(thread->name, 60));
  }
  const auto listed = [](std::span<const std::string> all) {
    const std::string more = all.size() > kMostNamed ? fmt::format(" and {} more", all.size() - kMostNamed) : "";
    return fmt::format("{}{}", fmt::join(all.first(std::min(all.size(), kMostNamed)), ", "), more);
  };
  return fmt::format("{}{} {} · {}", ranks.empty() ? "" : name_ranks({ranks.begin(), ranks.end()}) + " · ",
                     processes.size() == 1 ? "process" : "processes", listed(processes), listed(names));
}

std::string describe_waits(const StackGroup& group) {
  std::set<std::string_view> waits;
  std::optional<double> still_s = INFINITY;
  for (const StackGroup::Member& member : group.members) {
    const bool wants_gil = member.thread->wait != ThreadWait::kRunning &&
                           std::ranges::count(member.thread->native, "take_gil", &NativeCall::symbol) > 0;
    waits.insert(wants_gil ? "waits for the GIL" : describe_wait(member.thread->wait));
    still_s = std::min(still_s, member.thread->still_s);
  }
  return fmt::format("{}{}{}", group.members.size() > 1 ? "each " : "", fmt::join(waits, " or "),
                     still_s >= 2 ? fmt::format(", and has been here for {}", format_seconds(still_s)) : "");
}

// The Python frames, with any native ones between them.
std::vector<SnapshotFrame> mixed_frames(const SnapshotThread& thread) {
  std::vector<SnapshotFrame> frames;
  auto call = thread.native.begin();
  for (std::size_t depth = 0; depth <= thread.frames.size(); ++depth) {
    for (; call != thread.native.end() && call->python_frames <= depth; ++call) {
      frames.push_back({.function = call->library.empty()
                                        ? "(unknown callers)"
                                        : sample_label(SampleState::kNative, call->symbol, call->library),
                        .file = call->library,
                        .is_native = true});
    }
    if (depth < thread.frames.size()) frames.push_back(thread.frames[depth]);
  }
  return frames;
}

Section group_section(const StackGroup& group, bool has_hosts) {
  Section section{.heading = {fmt::format("{}{}: {}", group.is_odd ? "Unlike the others: " : "",
                                          name_members(group, has_hosts), describe_waits(group))}};
  const std::vector<SnapshotFrame> frames = mixed_frames(group.first());
  if (group.first().is_torn) section.heading.emplace_back("  (its inner calls changed while they were read)");
  if (group.first().frames.empty()) section.heading.emplace_back("  (no Python code)");
  const auto harness = std::ranges::find(frames, "InteractiveShell.run_code", &SnapshotFrame::function);
  const auto end = std::any_of(harness, frames.end(), std::mem_fn(&SnapshotFrame::is_users)) ? frames.end() : harness;
  for (auto frame = frames.begin(); frame != end;) {
    const auto next = std::find_if(frame, end, [&](const SnapshotFrame& other) { return other != *frame; });
    const std::string place = frame->is_native ? frame->file : fmt::format("{}:{}", short_path(*frame), frame->line);
    section.heading.push_back(printable(fmt::format(
        "  {}  {}{}", frame->function, place, next - frame > 1 ? fmt::format("  ({} times)", next - frame) : "")));
    if (!frame->code.empty()) section.heading.push_back("      " + clipped(frame->code, 200));
    frame = next;
  }
  if (end != frames.end())
    section.heading.push_back(fmt::format("  ({} of IPython)", count_of(frames.end() - end, "call")));
  return section;
}

Json thread_json(const SnapshotThread& thread) {
  const char* state = thread.wait == ThreadWait::kRunning ? "running" : "waiting";
  const std::vector<SnapshotFrame> frames = mixed_frames(thread);
  Json rows = rows_json(frames_table(frames));
  for (std::size_t index = 0; index < frames.size(); ++index) rows[index]["native"] = frames[index].is_native;
  return {{"id", thread.id},
          {"name", thread.name},
          {"state", thread.wait == ThreadWait::kStopped ? "stopped" : state},
          {"waits_for", or_null(unless_empty(kThreadWaitKeys.at(static_cast<std::size_t>(thread.wait))))},
          {"still_s", or_null(thread.still_s)},
          {"torn", thread.is_torn},
          {"frames", std::move(rows)}};
}

}  // namespace

Table frames_table(std::span<const SnapshotFrame> frames) {
  using Row = const SnapshotFrame&;
  return TableBuilder(frames)
      .add("function", &SnapshotFrame::function)
      .add("file", &SnapshotFrame::file)
      .add("line", [](Row row) { return known_if(row.line > 0, row.line); })
      .add("code", [](Row row) { return unless_empty(row.code); })
      .build();
}

Document stacks_sections(const StackSnapshot& snapshot) {
  const std::vector<StackGroup> groups = group_stacks(snapshot);
  std::set<const SnapshotProcess*> processes;
  std::set<std::string_view> hosts;
  std::int64_t threads = 0;
  for (const StackGroup& group : groups) {
    threads += std::ssize(group.members);
    for (const StackGroup::Member& member : group.members)
      hosts.insert((*processes.insert(member.process).first)->host);
  }
  Document document{
      {.heading = {groups.empty() ? "No Python code is running"
                                  : fmt::format("{} of {}, with the innermost call first", count_of(threads, "thread"),
                                                count_of(std::ssize(processes), "process"))}}};
  for (const std::string& note : snapshot.notes) document.front().alert(printable(note));
  for (const StackGroup& group : groups) document.push_back(group_section(group, hosts.size() > 1));
  return document;
}

Document stacks_sections(const LastStacks& stacks, const Summary& summary) {
  constexpr std::array kMoments{"As of", "The hang, at", "The last that were seen, at"};
  Document document = stacks_sections(stacks.snapshot);
  document.front().heading.push_back(
      fmt::format("{} {}, {} into {}", kMoments.at(static_cast<std::size_t>(stacks.moment)),
                  format_local_time(summary.header.started_wall + stacks.time, "%H:%M:%S"), format_nanos(stacks.time),
                  printable(summary.header.path)));
  return document;
}

std::optional<std::string> describe_last_hang(const Recording& recording, const Summary& summary) {
  const std::vector<Hang> hangs = find_hangs(recording, summary);
  return hangs.empty() ? std::nullopt : std::optional(printable(hangs.front().finding.evidence));
}

std::string stacks_json(const StackSnapshot& snapshot) {
  Json processes = Json::array();
  std::set<const SnapshotProcess*> listed;
  for (const StackGroup& group : group_stacks(snapshot)) {
    for (const auto& [process, first_thread] : group.members) {
      if (!listed.insert(process).second) continue;
      Json threads = Json::array();
      for (const SnapshotThread& thread : process->threads) threads.push_back(thread_json(thread));
      processes.push_back({{"pid", process->pid},
                           {"rank", or_null(process->rank)},
                           {"host", process->host},
                           {"python", process->python},
                           {"threads", std::move(threads)}});
    }
  }
  return dump({{"processes", processes}, {"notes", snapshot.notes}});
}

}  // namespace laptime::inline report
