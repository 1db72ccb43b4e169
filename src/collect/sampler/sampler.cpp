#include "collect/sampler/sampler.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/proc_stat.h"
#include "base/text.h"
#include "collect/sampler/signal_mask.h"

namespace laptime::inline collect::inline sampler {
namespace {

constexpr std::size_t kMostOpenFiles = 32;

bool is_blocked(PolledFile& stat_file) {
  const auto stat = parse_stat(stat_file.read().value_or(""));
  return stat && stat->state != 'R';
}

// A segment lies between two evaluations, and is shown if the Python frame that called it is.
std::vector<StackSegment> segments_of(std::span<const Evaluation> evaluations, std::span<const std::size_t> shown) {
  std::vector<StackSegment> segments;
  segments.reserve(evaluations.size());
  for (std::size_t caller = 0; const auto& [on_stack, depth] : evaluations) {
    const auto found = std::ranges::find(shown, std::exchange(caller, depth));
    const std::int64_t inside = found != shown.end() ? shown.end() - found - 1 : StackSegment::kHidden;
    segments.push_back({on_stack, segments.empty() ? 0 : inside});
  }
  while (!segments.empty() && segments.back().python_frames == StackSegment::kHidden) segments.pop_back();
  return segments;
}

}  // namespace

Sampler::Sampler(TimerSource source, std::int64_t rate, ScriptStacks& scripts, ProfileStacks& stacks,
                 bool counts_waiting)
    : source_(source),
      rate_(rate),
      scripts_(&scripts),
      stacks_(&stacks),
      counts_waiting_(counts_waiting),
      signal_(scripts) {
  find_threads(monotonic_now(), /*are_new=*/false);
}

void Sampler::find_threads(Nanos now, bool are_new) {
  // The folder has a link for each thread, ours too, and two more.
  struct stat status{};
  if (are_new && fstat(tasks_.get(), &status) == 0 && status.st_nlink == threads_.size() + 3) return;
  const auto own = static_cast<pid_t>(syscall(SYS_gettid));
  for (const std::string& name : list_folder("/proc/self/task")) {
    const auto id = static_cast<pid_t>(parse_integer(name).value_or(own));
    if (id == own || threads_.contains(id)) continue;
    Thread& thread = threads_[id];
    thread.id = id;
    // Opening it costs twice as much as reading it. With many threads, the descriptors are for their timers.
    thread.stat = PolledFile(fmt::format("/proc/self/task/{}/stat", id),
                             threads_.size() <= kMostOpenFiles ? PolledFile::Keep::kOpen : PolledFile::Keep::kClosed);
    thread.seen = now;
    thread.cpu = cpu_time_of(id).value_or(0);
    thread.system = system_time_of(id);
    // What a new thread has done so far goes into its first sample.
    if (are_new) thread.cpu_owed = thread.cpu;
    thread.ring = signal_.add_thread(id, rate_, thread.cpu, are_new ? 0 : thread.cpu - thread.system);
    update_timer(thread);
  }
}

// A timer does not ring if it is due in the kernel, or if its signal is blocked.
bool Sampler::is_overdue(const Thread& thread) const {
  return thread.cpu - thread.ring->cpu_at_last_sample() > kSecond / rate_ * 11 / 10;
}

void Sampler::update_timer(Thread& thread) {
  if (thread.ring == nullptr || held_.contains(thread.id) || held_.contains(0)) return;
  if (!thread.timer) {
    if (!blocks_sample_signal(thread.id)) thread.timer.emplace(source_, rate_, thread.id);
  } else if (is_overdue(thread) && only_thread_has_sample_signal(thread.id) && blocks_sample_signal(thread.id)) {
    // Native code has blocked it, which gives no notice.
    thread.timer.reset();
    SampleSignal::discard_pending();
  }
}

void Sampler::hold_timers(const std::set<pid_t>& threads) {
  held_ = threads;
  if (held_.empty()) return;
  for (auto& [id, thread] : threads_) {
    if (held_.contains(id) || held_.contains(0)) thread.timer.reset();
  }
}

void Sampler::poll() {
  const Nanos now = monotonic_now();
  std::unordered_map<pid_t, Address> script_threads = scripts_->threads();
  for (auto entry = threads_.begin(); entry != threads_.end();) {
    Thread& thread = entry->second;
    const Nanos cpu_before = thread.cpu;
    if (poll_thread(thread, script_threads[thread.id], now)) {
      if (thread.cpu > cpu_before) update_timer(thread);
      ++entry;
      continue;
    }
    thread.timer.reset();
    if (thread.ring != nullptr) signal_.remove_thread(thread.id);
    entry = threads_.erase(entry);
  }
  find_threads(now, /*are_new=*/true);
}

void Sampler::finish() {
  for (auto& [id, thread] : threads_) {
    if (!thread.timer) continue;
    thread.timer.reset();
    if (only_thread_has_sample_signal(id)) SampleSignal::discard_pending();
  }
  const Nanos now = monotonic_now();
  for (auto& [id, thread] : threads_) {
    // Not from its stack: the thread that ends the profile now waits inside laptime.
    if (!poll_thread(thread, 0, now) || thread.ring == nullptr) continue;
    pay_system(thread, now);
    pay_waiting(thread, now);
  }
}

void Sampler::take_own_samples(Thread& thread, Nanos now) {
  while (thread.ring->take(raw_)) {
    thread.last_seen = stacks_->add(raw_.stack, thread.id == pid_, now);
    thread.awaits.clear();
    thread.instruction = raw_.instruction;
    thread.layer = raw_.layer;
    standard_ids_[thread.ring->standard_id()] = thread.id;
    thread.cpu_owed -= raw_.weight;
    add(thread, raw_.time, raw_.weight, SampleState::kNative);
    if (thread.last_seen.is_harness) continue;
    samples_.back().segments = segments_of(raw_.evaluations, stacks_->table().last_shown());
    samples_.back().stack_copy = std::move(raw_.stack_copy);
  }
  lost_ += thread.ring->take_lost();
}

bool Sampler::poll_thread(Thread& thread, Address script_thread, Nanos now) {
  const std::optional<Nanos> cpu = cpu_time_of(thread.id);
  if (thread.ring == nullptr) return cpu.has_value();
  take_own_samples(thread, now);
  if (!cpu || *cpu < thread.cpu) {
    pay_system(thread, thread.seen);
    pay_waiting(thread, thread.seen);
    return false;
  }
  const Nanos ran = *cpu - std::exchange(thread.cpu, *cpu);
  const Nanos elapsed = now - std::exchange(thread.seen, now);
  // If it is not seen in that state, the time goes to its last line. So it is with page faults and waits for a core.
  const Nanos most_owed = 3 * elapsed / 2;
  thread.cpu_owed += ran;
  thread.waiting_owed += elapsed - ran;
  // One that has not run since it was seen blocked is where it was.
  if (ran > 0 || !thread.blocked) {
    const Nanos system = std::max<Nanos>(system_time_of(thread.id) - thread.system, 0);
    thread.system += system;
    thread.system_owed += system;
    thread.blocked = script_thread != 0 && ran < elapsed * 97 / 100 && is_blocked(thread.stat);
    const bool in_kernel = !thread.blocked && thread.system_owed > 0 && (is_overdue(thread) || 4 * system > 3 * ran);
    if (script_thread != 0 && (thread.blocked || in_kernel)) read_stack(thread, script_thread, now);
    if (in_kernel || thread.system_owed > most_owed) pay_system(thread, now);
  }
  if (thread.blocked || thread.waiting_owed > most_owed) pay_waiting(thread, now);
  return true;
}

void Sampler::read_stack(Thread& thread, Address script_thread, Nanos now) {
  raw_.stack.resize(kDeepestStack);
  const StackHead head = scripts_->read(script_thread, memory_, raw_.stack);
  raw_.stack.resize(head.depth);
  thread.layer = head.layer;
  thread.last_seen = stacks_->add(raw_.stack, thread.id == pid_, now);
  const std::vector<SuspendedTask> tasks = scripts_->suspended_tasks(script_thread, raw_.stack, memory_, now);
  // Without the selector's frame.
  thread.awaits =
      tasks.empty() ? AwaitShares() : share_among_tasks(tasks, std::span(raw_.stack).subspan(1), *stacks_, now);
}

void Sampler::pay_system(Thread& thread, Nanos now) {
  const Nanos weight = std::min(thread.system_owed, thread.cpu_owed);
  if (weight <= 0) return;
  thread.system_owed -= weight;
  thread.cpu_owed -= weight;
  add(thread, now, weight, SampleState::kSystem);
}

// A pool's idle threads hold nobody up.
void Sampler::pay_waiting(Thread& thread, Nanos now) {
  if (thread.waiting_owed <= 0) return;
  const Nanos weight = std::exchange(thread.waiting_owed, 0);
  if (!counts_waiting_) return;
  if (thread.awaits.empty() && thread.last_seen.is_awaited) add(thread, now, weight, SampleState::kWaiting);
  std::int64_t all = 0;
  for (const auto& [stack, shares] : thread.awaits) all += shares;
  for (const auto& [stack, shares] : thread.awaits) {
    samples_.push_back({.time = now,
                        .weight = weight * shares / all,
                        .thread = thread.id,
                        .state = SampleState::kWaiting,
                        .stack = stack});
  }
}

void Sampler::add(const Thread& thread, Nanos time, Nanos weight, SampleState state) {
  if (!thread.last_seen.is_harness) {
    samples_.push_back({time, weight, thread.id, state, thread.instruction, thread.last_seen.stack, thread.layer,
                        scripts_->scope_of(thread.layer)});
  } else if (state != SampleState::kWaiting) {
    harness_time_ += weight;
  }
}

}  // namespace laptime::inline collect::inline sampler
