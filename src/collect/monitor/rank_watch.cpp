#include "collect/monitor/rank_watch.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <algorithm>

#include "base/identity.h"
#include "format/process_tables.h"

namespace laptime::inline collect::inline monitor {
namespace {

using Kind = Client::Kind;

constexpr std::size_t kMostSlots = 2048;
constexpr std::size_t kSlotsAtATime = 4;

Nanos birth_of(const Process& process, Nanos now) {
  return now - (read_clock(CLOCK_BOOTTIME).value_or(0) - process.stat().start_ticks * clock_tick());
}

// The outermost process that does some of the work, and so no shell or wrapper.
const Process& lead_of(const std::vector<const Process*>& members) {
  constexpr Nanos kLeastShare = 50;
  const Nanos most = std::ranges::max(members, {}, &Process::own_cpu)->own_cpu();
  return **std::ranges::find_if(members, [&](const Process* one) { return one->own_cpu() * kLeastShare >= most; });
}

}  // namespace

RankWatch::RankWatch(SegmentHeader& page, SystemRoot root, Writer& writer)
    : page_(&page), root_(std::move(root)), writer_(&writer), started_(monotonic_now()), previous_look_(started_) {}

RankWatch::Life* RankWatch::life_with(std::int64_t id) {
  const auto found = lives_.find(id);
  return found != lives_.end() ? &found->second : nullptr;
}

pid_t RankWatch::first_process_of(pid_t member) const {
  const auto known = known_.find(member);
  const auto life = known != known_.end() ? lives_.find(known->second.life) : lives_.end();
  return life != lives_.end() ? life->second.pid : 0;
}

void RankWatch::find_members(Nanos now, const TreeSensor& tree) {
  ++round_;
  for (auto& [id, life] : lives_) life.members.clear();
  for (const Process* process : tree.counted()) {
    Known& known = known_[process->pid()];
    if (known.start_ticks != process->stat().start_ticks) known = {.start_ticks = process->stat().start_ticks};
    known.round = round_;
    // Its usage is not its parent's.
    if (std::ranges::count(unreaped_, process->pid(), &Unreaped::pid) > 0) continue;
    examine(*process, known, now);
    if (tree.counted().size() > 1) look_for_process_group(*process, known, now);
    Life* life = life_with(known.life);
    if (life == nullptr) continue;
    life->members.push_back(process);
    if (life->pid == process->pid()) link_to_parent(*life, *process);
  }
  std::erase_if(known_, [this](const auto& entry) { return entry.second.round != round_; });
}

bool RankWatch::update(Nanos now, const TreeSensor& tree) {
  std::erase_if(lives_, [this](const auto& entry) {
    if (entry.second.ended) vacate_slot(entry.second);
    return entry.second.ended;
  });
  const std::int64_t lives_before = last_id_;
  find_members(now, tree);
  bool changed = last_id_ != lives_before;
  // The ranks inside others first, so that those know of their ends.
  for (const bool is_inner : {true, false}) {
    for (auto& [id, life] : lives_) {
      if ((life.parents_life != 0) != is_inner) continue;
      measure(life, tree, now);
      if (life.ended) store_end(life, now);
      if (life.ended && is_inner) unreaped_.push_back({life.pid, life.parents_life, life.used});
      changed |= life.ended;
    }
    take_off_reaped_ranks(tree);
  }
  previous_look_ = now;
  return changed;
}

// At each poll, since the parent may turn out to be a rank only after its child has.
void RankWatch::link_to_parent(Life& life, const Process& process) {
  const auto parent = known_.find(process.stat().parent);
  const Life* around = parent != known_.end() ? life_with(parent->second.life) : nullptr;
  if (around != nullptr && around != &life && around->is_spawned()) life.parents_life = around->id;
}

// The kernel adds a child's usage to that of the parent that reaps it.
void RankWatch::take_off_reaped_ranks(const TreeSensor& tree) {
  std::erase_if(unreaped_, [&](const Unreaped& child) {
    // The parent may have been read after the child, and have reaped it in between.
    if (tree.group().find(child.pid) != nullptr && process_exists(child.pid)) return false;
    if (Life* parent = life_with(child.parents_life); parent != nullptr && parent->before)
      *parent->before += child.used;
    return true;
  });
}

// The next life in it carries its totals on.
void RankWatch::vacate_slot(const Life& life) {
  Slot& slot = slots_[life.slot];
  const Values last = values_of(life);
  slot.taken = false;
  for (std::size_t column = 0; column < last.size(); ++column) {
    if (last[column] != kNull) slot.carried[column] = last[column];
  }
}

void RankWatch::examine(const Process& process, Known& known, Nanos now) {
  const Life* life = life_with(known.life);
  if (life != nullptr && life->pid == process.pid() && !life->membership) return;
  const auto parent = known_.find(process.stat().parent);
  const Known* above = parent != known_.end() ? &parent->second : nullptr;
  if (life == nullptr && above != nullptr) life = life_with(known.life = above->life);
  if ((life != nullptr && !life->membership) || process.stat().ended()) return;
  if (const auto worker = worker_at(process); worker && worker->first != launcher::kSlurm) {
    known.life = begin_life(process, std::nullopt, worker->first, worker->second, now);
    return;
  }
  if (is_supervisors_helper(process)) return;
  // Until its exec, a process shows its parent's variables; during it, none.
  if (process.stat().forked && above != nullptr) {
    known.membership = above->membership;
    return;
  }
  if (known.name == process.stat().name) return;
  const std::string variables = read_text(root_.proc(process.pid(), "environ")).value_or("");
  if (variables.empty() && birth_of(process, now) > now - kSecond) return;
  known.name = process.stat().name;
  known.membership = membership_in(variables);
  if (!known.membership) {
    if (const auto task = worker_at(process)) known.life = begin_life(process, {}, task->first, task->second, now);
    return;
  }
  if (above != nullptr && above->membership == known.membership) return;
  // A spawned rank sets its variables late, so they show only in the programs that it starts.
  if (life != nullptr && life->is_spawned() && known.membership->launcher == launcher::kVariables) return;
  const auto same =
      std::ranges::find_if(lives_, [&](const auto& entry) { return entry.second.membership == known.membership; });
  known.life =
      same != lives_.end() ? same->first : begin_life(process, known.membership, known.membership->launcher, {}, now);
}

// /proc shows only the variables that a process began with. The reader works out the rank's number.
void RankWatch::look_for_process_group(const Process& process, Known& known, Nanos now) {
  Life* life = life_with(known.life);
  const bool is_rank = life != nullptr && life->membership && life->pid == process.pid();
  if (life != nullptr && !life->is_spawned() && !is_rank) return;
  if (!known.threads.is_worth_a_look(process) || !threads_budget_.allows(now)) return;
  std::optional<CollectiveThreads::Found> found;
  threads_budget_.spend_on([&] { found = known.threads.look(root_, process); });
  if (is_rank) life->has_only_gloo = known.threads.has_only_gloo();
  if (!found || is_rank) return;
  known.life = begin_life(process, Membership{launcher::kSpawned}, launcher::kSpawned, {}, now);
  writer_->add_row(tables::spawned_ranks(), now,
                   {known.life, process.pid(), process.stat().parent, process.stat().start_ticks, found->serves_store});
}

// What `laptime run` starts before its target has the rank's variables too.
bool RankWatch::is_supervisors_helper(const Process& process) const {
  const Client* supervisor = page_->client_registry.find(process.stat().parent, Kind::kSupervisor);
  return supervisor != nullptr && supervisor->target == 0;
}

std::optional<std::pair<std::string_view, std::string>> RankWatch::worker_at(const Process& process) {
  ClientRegistry& client_registry = page_->client_registry;
  if (client_registry.all().size() == 1 && page_->lifetime == Lifetime::kOwner) return std::nullopt;
  if (const Client* worker = client_registry.find(process.pid(), Kind::kDaskWorker))
    return std::pair(launcher::kDask, std::string(worker->name.data()));
  if (const Client* task = client_registry.find(process.pid(), Kind::kSlurmTask))
    return std::pair(launcher::kSlurm, std::string(task->name.data()));
  const std::string& name = process.stat().name;
  const bool is_rays = name.starts_with("ray::") && !name.ends_with("Agent") && !name.starts_with("ray::Dashboard") &&
                       !name.starts_with("ray::RuntimeEnv") && !name.starts_with("ray::_Laptime");
  const Client* raylet = is_rays ? client_registry.find(process.stat().parent, Kind::kRaylet) : nullptr;
  if (raylet != nullptr && !raylet->left && client_registry.find(process.pid(), Kind::kAgent) == nullptr)
    return std::pair(launcher::kRay, fmt::format("pid {}", process.pid()));
  return std::nullopt;
}

std::int64_t RankWatch::begin_life(const Process& process, const std::optional<Membership>& membership,
                                   std::string_view launcher, std::optional<std::string_view> worker, Nanos now) {
  const auto slot = static_cast<std::size_t>(std::ranges::find(slots_, false, &Slot::taken) - slots_.begin());
  if (slot >= kMostSlots) return 0;
  if (slot == slots_.size()) slots_.resize(slot + (slot < kSlotsAtATime ? 1 : kSlotsAtATime));
  slots_[slot].taken = true;
  const Nanos born = std::min(birth_of(process, now), now);
  // The command of `laptime run` may be a moment ahead of the monitor.
  const bool is_command = page_->owner_only_reaps && process.stat().parent == page_->owner;
  const bool is_older =
      (born < started_ - clock_tick() && !is_command) || (!membership && born < previous_look_ - kSecond);
  Life life{++last_id_, slot, process.pid(), membership, Ending(root_, process.pid()), is_older ? now : born};
  if (launcher == launcher::kRay) life.raylet = process.stat().parent;
  if (!is_older) life.before = Usage{};
  const auto parent = known_.find(process.stat().parent);
  const Life* around = parent != known_.end() ? life_with(parent->second.life) : nullptr;
  const Reading outer = around != nullptr && !around->is_spawned() ? Reading(around->id) : Reading();
  const bool has_number = membership && !life.is_spawned();
  const Membership member = membership.value_or(Membership{});
  // A rank that records itself is not expected to bring the others.
  const bool expects_all = page_->owner_only_reaps || process.pid() != page_->owner;
  writer_->add_row(tables::rank_begins(), life.began,
                   {life.id, slot, life.pid, launcher, member.job.digest, has_number ? Reading(member.rank) : Reading(),
                    expects_all ? member.size : Reading(), member.attempt, worker, outer});
  return lives_.emplace(last_id_, std::move(life)).first->first;
}

void RankWatch::measure(Life& life, const TreeSensor& tree, Nanos now) {
  const Process* top = tree.group().find(life.pid);
  pollfd gone{.fd = life.ending.descriptor(), .events = POLLIN};
  life.ended = top == nullptr || top->stat().ended() || poll(&gone, 1, 0) > 0;
  if (life.ended) life.status = life.ending.status();
  if (life.raylet) excuse_ray_worker(life, top);
  if (life.members.empty()) return;
  Usage usage;
  for (const Process* member : life.members) usage += member->usage();
  for (const LapProcess& slot : page_->lap_processes()) {
    const auto known = known_.find(slot.pid);
    if (known != known_.end() && known->second.life == life.id) usage = usage - slot.own_traffic.load();
  }
  if (!life.before) life.before = usage;
  life.used = larger_of_each(life.used, usage - *life.before);
  life.io_known |= life.members.front()->io_known();
  const Footprint footprint = tree.memory().footprint(life.members);
  life.memory_bytes = footprint.bytes;
  life.peak_bytes = std::max(life.peak_bytes, life.began < now ? footprint.peak_bytes : footprint.bytes);
  if (!life.ended) look_at_main_thread(life, now);
}

// Ray retires spare workers, which then exit with 1, and kills all when it shuts down.
void RankWatch::excuse_ray_worker(Life& life, const Process* top) {
  if (top != nullptr) life.is_idle = top->stat().name.starts_with("ray::IDLE");
  const Client* raylet = page_->client_registry.find(life.raylet.value_or(0), Kind::kRaylet);
  const bool is_detached = raylet != nullptr && raylet->left;
  life.ended |= is_detached;
  if (is_detached || (life.is_idle && WIFEXITED(life.status.value_or(0)))) life.status.reset();
}

void RankWatch::look_at_main_thread(Life& life, Nanos now) {
  const Process& lead = lead_of(life.members);
  const bool is_first_look = !life.main_thread || life.main_thread->pid() != lead.pid();
  if (is_first_look) life.main_thread.emplace(root_, lead.pid());
  const MainThread::Look look = life.main_thread->look(now);
  if (look.running) life.running = life.running.value_or(0) + *look.running;
  life.waiting_looks += look.state == MainThread::State::kWaiting ? 1 : 0;
  life.blocked_looks += look.state == MainThread::State::kBlocked ? 1 : 0;
  if (look.state != MainThread::State::kRunning) {
    ++explained_sleeps_;
  } else if (life.membership && lead.stat().state == 'S' && !is_first_look) {
    note_unexplained_sleep(now);
  }
}

// A few may come from threads that woke between two readings.
void RankWatch::note_unexplained_sleep(Nanos now) {
  constexpr std::int64_t kBeyondChance = 10;
  if (++unexplained_sleeps_ != kBeyondChance || explained_sleeps_ > 0) return;
  writer_->add_row(tables::notes(), now, {kSleepsTopic, kSleepsUnseen, kSleepsRemedy, true});
}

RankWatch::Values RankWatch::values_of(const Life& life) const {
  const auto carried = [&](RankColumn column) {
    return std::max<std::int64_t>(slots_[life.slot].carried[static_cast<std::size_t>(column)], 0);
  };
  return {carried(RankColumn::kCpu) + life.used.cpu / kMicrosecond, life.memory_bytes / 1024,
          life.running ? carried(RankColumn::kRunning) + *life.running / kMicrosecond : kNull,
          carried(RankColumn::kWaitingLooks) + life.waiting_looks,
          carried(RankColumn::kBlockedLooks) + life.blocked_looks};
}

void RankWatch::store_sample(Nanos now) {
  if (lives_.empty()) return;
  if (row_.size() != slots_.size() * kRankColumns) {
    writer_->end_blocks();
    samples_ = &writer_->add_table(rank_samples_schema(slots_.size()));
  }
  row_.assign(slots_.size() * kRankColumns, kNull);
  for (const auto& [id, life] : lives_) std::ranges::copy(values_of(life), &row_[life.slot * kRankColumns]);
  samples_->add_row(now, row_);
  if (samples_->full()) writer_->flush();
}

void RankWatch::store_end(const Life& life, Nanos now) {
  const auto io = [&](std::int64_t bytes) { return life.io_known ? Reading(bytes) : std::nullopt; };
  const int status = life.status.value_or(0);
  writer_->add_row(tables::rank_ends(), now,
                   {life.id, life.ended, life.status && WIFEXITED(status) ? Reading(WEXITSTATUS(status)) : std::nullopt,
                    WIFSIGNALED(status) ? Reading(WTERMSIG(status)) : std::nullopt, life.used.cpu,
                    life.peak_bytes > 0 ? Reading(life.peak_bytes) : std::nullopt, io(life.used.read_bytes),
                    io(life.used.write_bytes), io(life.used.storage_read_bytes), io(life.used.storage_write_bytes),
                    life.has_only_gloo});
}

void RankWatch::store_progress(Nanos now) {
  for (const auto& [id, life] : lives_) {
    if (!life.ended) store_end(life, now);
  }
}

void RankWatch::add_descriptors(std::vector<pollfd>& to) const {
  for (const auto& [id, life] : lives_) {
    if (!life.ended) to.push_back({.fd = life.ending.descriptor(), .events = POLLIN});
  }
}

}  // namespace laptime::inline collect::inline monitor
