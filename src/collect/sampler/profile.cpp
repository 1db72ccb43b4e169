#include "collect/sampler/profile.h"

#include <fmt/format.h>
#include <pthread.h>

#include <cmath>
#include <random>

#include "base/detach.h"
#include "base/error.h"
#include "base/kernel_count.h"
#include "base/text.h"
#include "base/threads.h"
#include "base/units.h"
#include "collect/memory/foreign_hooks.h"
#include "collect/sampler/sample_writer.h"
#include "collect/sensors/process_tree.h"
#include "format/tables.h"

namespace laptime::inline collect::inline sampler {
namespace {

// Between polls of the threads. A long profile needs fewer.
constexpr Nanos kShortestPause = 10 * kMillisecond;
constexpr Nanos kLongestPause = 40 * kMillisecond;
constexpr int kPollsBeforeSlowing = 25;

// A child that a thread has forked ends when that thread does, without exit(). Ours must not keep it alive.
bool is_last_thread() {
  const std::string status = read_text("/proc/self/status").value_or("");
  return keyed_integer(status, "Threads:") == 2 && status.find("\nState:\tZ") != std::string::npos;
}

Nanos process_cpu_now() { return read_clock(CLOCK_PROCESS_CPUTIME_ID).value_or(0); }

// The CPU time of this process and its descendants, whether or not they can be sampled.
class TreeClock {
 public:
  Nanos elapsed() { return read() - start_; }

 private:
  Nanos read() {
    // A child that is reaped meanwhile is missed once.
    if (!tree_.refresh_exactly()) tree_.refresh_exactly();
    return tree_.group().usage().cpu;
  }

  ProcessTree tree_{SystemRoot(), getpid(), PolledFile::Keep::kClosed};
  Nanos start_ = read();
};

}  // namespace

Profile::Profile(ProfileSetup setup)
    : setup_(std::move(setup)),
      number_(setup_.control->current),
      options_(decode_options<ProfileOptions>(setup_.control->options.data())),
      buffers_(&setup_.buffers->control()) {
  if (!buffers_->is_drained()) throw Error(Error::Kind::kSystem, "the monitor is out of reach; run `laptime doctor`");
  file_ = std::make_shared<ProfileFile>(std::move(setup_.buffers));
  thread_ = start_without_signals([this] { run(); });
  if (!thread_.joinable()) throw Error(Error::Kind::kSystem, "cannot start the profiler's thread; check `ulimit -u`");
  wait_for(Stage::kSampling, std::nullopt);
}

void Profile::advance_to(Stage stage) {
  const std::scoped_lock lock(mutex_);
  stage_ = std::max(stage_, stage);
  changed_.notify_all();
}

bool Profile::wait_for(Stage stage, std::optional<Nanos> patience) {
  std::unique_lock lock(mutex_);
  const auto reached = [&] { return stage_ >= stage; };
  if (patience) return changed_.wait_for(lock, std::chrono::nanoseconds(*patience), reached);
  changed_.wait(lock, reached);
  return true;
}

void Profile::hold_timer(pid_t thread) {
  std::unique_lock lock(mutex_);
  held_.insert(thread);
  const std::int64_t wanted = ++holds_wanted_;
  changed_.notify_all();
  changed_.wait(lock, [&] { return holds_done_ >= wanted || stage_ >= Stage::kStopped; });
}

void Profile::release_timer(pid_t thread) {
  const std::scoped_lock lock(mutex_);
  held_.erase(thread);
}

bool Profile::pause_sampling(Sampler& sampler, Nanos pause) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::nanoseconds(pause);
  std::unique_lock lock(mutex_);
  do {
    changed_.wait_until(lock, end, [&] { return stage_ >= Stage::kStopping || holds_done_ < holds_wanted_; });
    sampler.hold_timers(held_);
    if (std::exchange(holds_done_, holds_wanted_) < holds_wanted_) changed_.notify_all();
  } while (stage_ < Stage::kStopping && std::chrono::steady_clock::now() < end);
  return stage_ < Stage::kStopping;
}

void Profile::flush() {
  const std::int64_t wanted = ++flushes_wanted_;
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return flushes_done_ >= wanted || stage_ >= Stage::kStopped; });
}

void Profile::note_flush(std::int64_t number) {
  const std::scoped_lock lock(mutex_);
  flushes_done_ = number;
  changed_.notify_all();
}

void Profile::stop_sampling() {
  advance_to(Stage::kStopping);
  wait_for(Stage::kStopped, std::nullopt);
}

std::vector<std::string> Profile::finish() {
  advance_to(Stage::kFinishing);
  if (thread_.joinable()) thread_.join();
  return std::exchange(messages_, {});
}

bool Profile::goes_on() const {
  return is_current() && buffers_->is_drained() && !(setup_.is_forked && is_last_thread());
}

void Profile::run() {
  pthread_setname_np(pthread_self(), "laptime");
  if (!has_foreign_hooks()) take_empty_descriptor_table();
  ProfileControl& control = *setup_.control;
  control.enlist();
  file_->end_with_this_thread();
  try {
    const pid_t starter = control.starter;
    const auto tree = starter == getpid() ? std::make_unique<TreeClock>() : nullptr;
    file_->add_row(tables::profile_totals(), monotonic_now(), {std::nullopt, starter == 0});
    sample();
    advance_to(Stage::kStopped);
    while (goes_on() && !wait_for(Stage::kFinishing, kShortestPause)) {
    }
    if (tree) file_->add_row(tables::profile_totals(), monotonic_now(), {tree->elapsed(), false});
    file_->close();
  } catch (const std::exception& error) {
    messages_.push_back(fmt::format("the profile is cut short: {}", error.what()));
    if (is_sampling_.exchange(false) && setup_.at_end) setup_.at_end(/*was_asked=*/false);
    file_->count_lost("profile_ends", 1);
    file_->close();
  }
  hand_over_own_traffic();
  control.sign_off();
  advance_to(Stage::kStopped);
}

std::optional<std::pair<std::string, std::string>> Profile::find_obstacle() const {
  if (!SampleSignal::is_installed())
    return {{"profiling has stopped, since the program set its own handler for SIGURG", "set it before the profile"}};
  const std::int64_t limit = setup_.control->limit_bytes;
  if (setup_.control->written_bytes < limit) return std::nullopt;
  return {{fmt::format("profiling has stopped at the limit of {}, and the program ran on",
                       format_bytes(static_cast<double>(limit))),
           "profile a shorter stretch, or raise LAPTIME_TRACE_LIMIT_MIB"}};
}

void Profile::sample() {
  const auto [source, refusal] = choose_timer_source();
  if (source == TimerSource::kTimer) file_->add_note(describe_timer(refusal), kPerfRemedy);
  const std::int64_t rate = std::llround(options_.rate);
  ProfileStacks stacks(*setup_.scripts, *file_, setup_.folders, setup_.is_worker);
  const auto sampler = std::make_unique<Sampler>(source, rate, *setup_.scripts, stacks, !setup_.is_forked);
  const Nanos cpu_before = process_cpu_now() - thread_cpu_now();
  file_->add_row(tables::profiles(), monotonic_now(), {number_, name_of(source), rate});
  if (setup_.memory) setup_.memory->begin(*file_);
  advance_to(Stage::kSampling);

  SampleWriter writer(*file_, *setup_.scripts, setup_.jit_maps);
  std::minstd_rand random(static_cast<unsigned>(monotonic_now()));
  // It varies, so that it keeps step with no loop.
  const Nanos began = monotonic_now();
  const auto pause = [&] {
    const Nanos mean = std::clamp((monotonic_now() - began) / kPollsBeforeSlowing, kShortestPause, kLongestPause);
    return std::uniform_int_distribution<Nanos>(mean / 2, 3 * mean / 2)(random);
  };
  while (pause_sampling(*sampler, pause()) && goes_on()) {
    const std::int64_t wanted = flushes_wanted_;
    if (const auto obstacle = find_obstacle()) {
      file_->add_note(obstacle->first, obstacle->second, /*is_fault=*/true);
      messages_.push_back(obstacle->first + "; " + obstacle->second);
      break;
    }
    sampler->poll();
    if (setup_.memory) setup_.memory->poll(stacks.table());
    writer.write(*sampler, stacks.table(), /*defers_none=*/wanted > flushes_done_);
    file_->collect_tracks();
    if (wanted > flushes_done_) note_flush(wanted);
    hand_over_own_traffic();
  }
  is_sampling_ = false;
  if (setup_.memory) setup_.memory->end(stacks.table());
  if (setup_.at_end) setup_.at_end(wait_for(Stage::kStopping, 0) || is_last_thread());
  sampler->finish();
  const Nanos ended = monotonic_now();
  const Nanos own_cpu = thread_cpu_now();
  const Nanos others_cpu = process_cpu_now() - own_cpu - cpu_before - sampler->harness_time();
  writer.write_mappings();
  writer.write(*sampler, stacks.table(), /*defers_none=*/true);
  file_->add_row(
      tables::profile_ends(), ended,
      {std::max<Nanos>(others_cpu - writer.sampled_cpu(), 0), thread_cpu_now() + sampler->time_in_handlers()});
}

}  // namespace laptime::inline collect::inline sampler
