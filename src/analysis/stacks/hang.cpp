#include "analysis/stacks/hang.h"

#include <fmt/format.h>

#include <ranges>

#include "analysis/ranks/rank_activity.h"
#include "analysis/stacks/stack_groups.h"
#include "analysis/stacks/waits.h"
#include "base/text.h"
#include "base/units.h"
#include "format/gpu_columns.h"

namespace laptime::inline analysis::inline stacks {
namespace {

// In cores. Pools and launchers poll.
constexpr double kQuietCores = 0.05;

using Member = StackGroup::Member;

double still_seconds(const SnapshotThread& thread) { return thread.still_s.value_or(0); }
bool is_still(const SnapshotThread& thread) { return still_seconds(thread) >= to_seconds(kShortestHang); }

std::string place_of(const SnapshotThread& thread) { return describe_place(own_frames(thread)); }

Finding hang_at(const SnapshotThread& thread, double still_s, const std::string& what, std::string advice) {
  Finding finding{.id = "hang",
                  .evidence = fmt::format("nothing has moved for {}: {}", format_seconds(still_s), what),
                  .advice = std::move(advice)};
  if (const SnapshotFrame* line = users_frame(thread)) finding.source = {line->file, line->line, line->code};
  return finding;
}

std::vector<std::int64_t> ranks_of(std::span<const Member> members) {
  std::vector<std::int64_t> ranks;
  for (const Member& member : members) ranks.push_back(member.process->rank.value_or(0));
  return ranks;
}

// The largest first.
std::vector<std::vector<Member>> by_place(std::span<const Member> members) {
  std::map<std::string, std::vector<Member>> places;
  for (const Member& member : members) places[place_of(*member.thread)].push_back(member);
  std::vector<std::vector<Member>> groups;
  groups.reserve(places.size());
  for (auto& [place, group] : places) groups.push_back(std::move(group));
  std::ranges::sort(groups, {},
                    [](const auto& group) { return std::pair(-std::ssize(group), group.front().process->rank); });
  return groups;
}

std::string waiting_at(std::span<const Member> group) {
  return fmt::format("{} {} at {}", name_ranks(ranks_of(group)), group.size() == 1 ? "waits" : "wait",
                     place_of(*group.front().thread));
}

// MPI and NCCL spin as they wait, and so does a healthy loop of nothing but collectives. That has a sender.
bool cannot_be_exchanging(const std::vector<std::vector<Member>>& groups) {
  const auto all_hold = [&](std::initializer_list<std::string_view> calls, bool wanted) {
    return std::ranges::all_of(groups, [&](const auto& group) {
      return holds_any(lower_case(place_of(*group.front().thread)), calls) == wanted;
    });
  };
  return all_hold({"recv("}, true) || (groups.size() > 1 && all_hold({"send("}, false));
}

bool may_be_working(const SnapshotThread& lead, bool is_quiet, bool has_gpus) {
  // One rank often downloads the data while the others wait.
  constexpr double kPatienceWithOutsideS = 120;
  if (is_in_collective(lead)) return !is_quiet && !has_gpus && !may_spin_without_gpu(lead);
  const bool waits_for_outside =
      lead.wait == ThreadWait::kInput || lead.wait == ThreadWait::kTimedInput || lead.wait == ThreadWait::kStorage;
  return !is_quiet || (waits_for_outside && still_seconds(lead) < kPatienceWithOutsideS);
}

std::optional<Finding> hang_of_ranks(const StackSnapshot& snapshot, const Stillness& stillness) {
  std::map<std::int64_t, Member> leads;
  for (const SnapshotProcess& process : snapshot.processes) {
    const SnapshotThread* main = process.main_thread();
    if (process.rank && main != nullptr && !main->frames.empty())
      leads.try_emplace(*process.rank, Member{&process, main});
  }
  std::vector<Member> waiting;
  std::vector<Member> absent;
  double still_s = INFINITY;
  bool is_quiet = true;
  for (const auto& [rank, lead] : leads) {
    if (!is_still(*lead.thread) || may_be_working(*lead.thread, stillness.is_rank_quiet(rank), stillness.has_gpus))
      return std::nullopt;
    is_quiet &= stillness.is_rank_quiet(rank);
    (is_in_collective(*lead.thread) ? waiting : absent).push_back(lead);
    still_s = std::min(still_s, still_seconds(*lead.thread));
  }
  if (waiting.empty()) return std::nullopt;
  const auto groups = by_place(waiting);
  const std::string most = waiting_at(groups.front());
  const SnapshotThread* culprit = groups.front().front().thread;
  std::vector<std::int64_t> ranks;
  std::string what = most + ", and none goes on";
  if (!absent.empty()) {
    const std::vector<Member> odd = by_place(absent).front();
    culprit = odd.front().thread;
    ranks = ranks_of(absent);
    what = fmt::format("{} for {}. Rank {} {} at {}", most, name_ranks(ranks), odd.front().process->rank.value_or(0),
                       describe_wait(culprit->wait), place_of(*culprit));
  } else if (!stillness.ended_ranks.empty()) {
    ranks = stillness.ended_ranks;
    what = fmt::format("{} for {}, which {} ended", most, name_ranks(ranks), ranks.size() == 1 ? "has" : "have");
  } else if (!is_quiet && !cannot_be_exchanging(groups)) {
    return std::nullopt;
  } else if (groups.size() > 1) {
    culprit = groups.back().front().thread;
    ranks = ranks_of(groups.back());
    what = fmt::format("{}, but {}", most, waiting_at(groups.back()));
  }
  Finding finding = hang_at(*culprit, still_s, what, "Make every rank reach the same collectives in the same order");
  finding.ranks = std::move(ranks);
  return finding;
}

Finding describe_stuck(const Member& culprit, std::span<const Member> stuck, const StackSnapshot& snapshot) {
  const auto [process, thread] = culprit;
  std::string who = thread == process->main_thread() ? "the main thread" : "thread " + in_quotes(thread->name);
  if (process != stuck.front().process) who += fmt::format(" of process {}", process->pid);
  std::string what = fmt::format(
      "{} {} at {}", who, takes_lock(*thread) ? "waits for a lock" : describe_wait(thread->wait), place_of(*thread));
  if (stuck.size() > 1)
    what += fmt::format(", and {} {} too", count_of(std::ssize(stuck) - 1, "other thread"),
                        stuck.size() == 2 ? "waits" : "wait");
  const bool has_full_pipe = std::ranges::any_of(snapshot.processes, [](const SnapshotProcess& one) {
    return std::ranges::count(one.threads, ThreadWait::kPipeWrite, &SnapshotThread::wait) > 0;
  });
  const char* advice = takes_lock(*thread)
                           ? "Release each lock on every path, and take locks in the same order everywhere"
                           : "Find what was meant to end this wait, and give the wait a timeout";
  if (has_full_pipe)
    advice = "A process is held up by a full pipe. Read its output or its queue before you wait for its end";
  const double still_s =
      std::ranges::min(stuck | std::views::transform([](const Member& one) { return still_seconds(*one.thread); }));
  Finding finding = hang_at(*thread, still_s, what, advice);
  if (const auto rank = process->rank) finding.ranks = {*rank};
  return finding;
}

std::optional<Finding> hang_of_threads(const StackSnapshot& snapshot, const Stillness& stillness) {
  std::vector<Member> stuck;
  bool library_goes_on = false;
  for (const SnapshotProcess& process : snapshot.processes) {
    for (const SnapshotThread& thread : process.python.empty() ? std::span<const SnapshotThread>() : process.threads) {
      const Outlook outlook = outlook_of(thread, process, snapshot);
      if (users_frame(thread) != nullptr && (outlook != Outlook::kStuck || !is_still(thread))) return std::nullopt;
      if (outlook == Outlook::kStuck) stuck.push_back({&process, &thread});
      // Such as a pool's worker that has just taken another task.
      library_goes_on |= outlook == Outlook::kWillGoOn || !is_still(thread);
    }
  }
  // A library's thread, such as a server's, can fill a queue or set an event, but does not hold the user's lock.
  const auto locker = std::ranges::find_if(stuck, [](const Member& member) { return takes_lock(*member.thread); });
  if (stuck.empty() || stuck.front().thread != stuck.front().process->main_thread() ||
      (library_goes_on && locker == stuck.end()) || !stillness.is_program_quiet())
    return std::nullopt;

  // The main thread mostly waits for one of the others.
  const auto users = std::ranges::find_if(stuck | std::views::reverse,
                                          [](const Member& member) { return users_frame(*member.thread) != nullptr; });
  if (users == stuck.rend()) return std::nullopt;
  const Member culprit = locker != stuck.end() ? *locker : *users;
  return describe_stuck(culprit, stuck, snapshot);
}

Stillness stillness_at(const Recording& recording, const Summary& summary, const AllMonitoredStacks& stacks,
                       Nanos time) {
  // The first second may still have the tail of the work.
  const Nanos from = time - kShortestHang + kSecond;
  Stillness stillness{.has_gpus = std::ranges::any_of(summary.gpus, &RecordedGpu::was_held)};
  stillness.is_program_quiet = [&, from, time] {
    return std::ranges::all_of(stacks, [&](const auto& host) {
      const Nanos offset = recording.since_start(host->monitor(), 0);
      const OptionalDouble cpu_s = Series(host->monitor(), "cpu_cores").growth(from - offset, time - offset);
      const OptionalDouble gpu_s = Series(host->monitor(), "held_gpus_busy").growth(from - offset, time - offset);
      return cpu_s && std::max(*cpu_s, gpu_s.value_or(0)) < kQuietCores * to_seconds(time - from);
    });
  };
  stillness.is_rank_quiet = [&, from, time](std::int64_t number) {
    const Rank* rank = summary.job.find(number);
    return rank != nullptr && std::ranges::any_of(rank->incarnations, [&](const Incarnation& one) {
             const auto activity =
                 one.slot ? IncarnationSamples(one).between(to_seconds(from), to_seconds(time)) : std::nullopt;
             return activity && activity->cpu < kQuietCores * activity->covered;
           });
  };
  for (const Rank& rank : summary.job.ranks) {
    // Not those of an earlier job in the same notebook.
    const bool has_living_peer = std::ranges::any_of(summary.job.ranks, [&](const Rank& other) {
      return other.last().start_s < rank.last().end_s() && other.last().end_s() >= to_seconds(from);
    });
    if (!rank.is_worker() && rank.last().end_s() < to_seconds(from) && has_living_peer)
      stillness.ended_ranks.push_back(rank.number);
  }
  return stillness;
}

// The moments just before the long waits of main threads ended with the lap.
std::vector<Nanos> ends_of_waits(const AllMonitoredStacks& stacks, const Lap& lap) {
  constexpr Nanos kLongestTeardown = 60 * kSecond;
  constexpr std::size_t kMostMoments = 8;
  const auto end = std::llround(lap.end_s() * kSecond);
  std::map<const MonitoredStacks::Thread*, Nanos> last;
  for (const auto& host : stacks) {
    host->for_each_run(
        {std::max<Nanos>(end - kLongestTeardown, std::llround(lap.start_s * kSecond) + kShortestHang), end},
        [&](const MonitoredStacks::Run& run) {
          if (run.still >= kShortestHang && end - run.end < run.still / 2 && run.stack != 0 &&
              run.thread->id == run.thread->process->facts.pid)
            last[run.thread] = std::min<Nanos>(run.end, end);
        });
  }
  std::set<Nanos> moments;
  for (const Nanos time : last | std::views::values) moments.insert(time);
  std::vector<Nanos> apart;
  for (const Nanos time : moments) {
    if (apart.size() < kMostMoments && (apart.empty() || time - apart.back() > kSecond)) apart.push_back(time);
  }
  return apart;
}

bool is_judged(const Lap& lap) { return lap.kind == lap_kind::kCell || lap.kind == lap_kind::kCommand; }

// The latest first.
std::vector<const Lap*> long_failed_laps(const Summary& summary) {
  constexpr std::size_t kMostLaps = 20;
  std::vector<const Lap*> failed;
  for (const Lap& lap : summary.laps | std::views::reverse) {
    const bool has_failed = lap_status::is_failure(lap.status) || lap.status == lap_status::kInterrupted;
    if (is_judged(lap) && has_failed && lap.end - lap.start >= kShortestHang && failed.size() < kMostLaps)
      failed.push_back(&lap);
  }
  return failed;
}

}  // namespace

std::optional<Finding> judge_hang(const StackSnapshot& snapshot, const Stillness& stillness) {
  if (auto finding = hang_of_ranks(snapshot, stillness)) return finding;
  return hang_of_threads(snapshot, stillness);
}

std::vector<Hang> find_hangs(const Recording& recording, const Summary& summary) {
  std::vector<Hang> hangs;
  const bool is_live = summary.header.live;
  if (summary.total[Measure::kWall] < to_seconds(kShortestHang) && !is_live) return hangs;
  const AllMonitoredStacks stacks = read_monitored_stacks(recording, &summary.job);
  if (stacks.empty()) return hangs;
  const Sources sources(recording);
  const auto look_at = [&](Nanos time, Nanos slack, const Lap* lap) {
    if (std::ranges::any_of(hangs, [&](const Hang& hang) { return std::abs(hang.time - time) < kShortestHang; }))
      return true;
    auto finding =
        judge_hang(snapshot_at(stacks, sources, time, slack), stillness_at(recording, summary, stacks, time));
    if (!finding) return false;
    if (lap != nullptr) finding->lap = lap->name;
    finding->advice += fmt::format(". `laptime stacks {}` shows all threads", shell_quoted(recording.path()));
    hangs.push_back({time, /*lasts=*/false, *std::move(finding)});
    return true;
  };
  Nanos now = 0;
  for (const auto& host : stacks) now = std::max(now, recording.since_start(host->monitor(), host->monitor().latest()));
  const auto latest_first = summary.laps | std::views::reverse;
  const auto found = std::ranges::find_if(latest_first, is_judged);
  const Lap* last = found != latest_first.end() ? &*found : nullptr;
  // Only `run --pid` ends well while its program goes on.
  const bool has_gone_on = !is_live && summary.status == lap_status::kOk && (summary.exit.code || last == nullptr);
  if (!has_gone_on && look_at(now, 0, last != nullptr && last->end_s() >= to_seconds(now - kSecond) ? last : nullptr))
    hangs.front().lasts = is_live;
  // The total of `record()` is in no list.
  const Lap whole{.start = 0, .end = now};
  std::vector<const Lap*> failed = long_failed_laps(summary);
  if (last == nullptr && summary.status != lap_status::kOk && !is_live) failed.push_back(&whole);
  for (const Lap* lap : failed) {
    for (const Nanos time : ends_of_waits(stacks, *lap)) {
      if (look_at(time, kLastSampleSlack, lap)) break;
    }
  }
  return hangs;
}

}  // namespace laptime::inline analysis::inline stacks
