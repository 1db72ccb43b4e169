#include "profiler/profile.h"

#include <fmt/format.h>
#include <pthread.h>
#include <sched.h>

#include <random>

#include "base/detach.h"
#include "base/error.h"
#include "base/kernel_count.h"
#include "base/text.h"
#include "base/threads.h"
#include "base/units.h"
#include "recording/tables.h"

namespace laptime {
namespace {

// Between looks at the threads. A long profile needs fewer.
constexpr Nanos kShortestPause = 10 * kMillisecond;
constexpr Nanos kLongestPause = 40 * kMillisecond;
constexpr int kLooksBeforeSlowing = 25;
// So much is lost if the process is killed, as a pool's workers are. Between these, it goes by what a flush costs.
constexpr Nanos kShortestFlushInterval = 50 * kMillisecond;
constexpr Nanos kLongestFlushInterval = 800 * kMillisecond;
constexpr int kTimePerFlushCost = 300;

// Then the program can't close our descriptors, run out of its own, or hand ours to a child.
void take_descriptors_of_our_own() {
#ifdef SYS_close_range
  constexpr unsigned kUnshare = 1U << 1;
  if (syscall(SYS_close_range, 0, UINT_MAX, kUnshare) == 0) return;
#endif
  if (unshare(CLONE_FILES) == 0) close_descriptors_from(0);
}

// A child that is forked while another thread makes one of them would wait for that forever.
void make_schemas() {
  for (const auto make :
       {tables::host_spans, tables::stack_samples, tables::stack_frames, tables::profiles, tables::profile_ends,
        tables::texts, tables::host_threads, tables::sources, tables::notes, tables::dropped, tables::closed,
        tables::devices, tables::device_work, tables::work_counters, tables::span_counters})
    make();
}

// A child that a thread has forked ends when that thread does, without exit(). Ours must not keep it alive.
bool is_last_thread() {
  const std::string status = read_text("/proc/self/status").value_or("");
  return keyed_integer(status, "Threads:") == 2 && status.find("\nState:\tZ") != std::string::npos;
}

Nanos process_cpu_now() { return read_clock(CLOCK_PROCESS_CPUTIME_ID).value_or(0); }

}  // namespace

Profile::Profile(ProfileOptions options) : options_(std::move(options)), number_(options_.board->current) {
  make_schemas();
  thread_ = start_without_signals([this, identity = WriterInfo::of_this_process(role::kSampler)] { run(identity); });
  if (!thread_.joinable()) throw Error(Error::Kind::kSystem, "cannot start the profiler's thread; check `ulimit -u`");
  wait_for(Stage::kSampling, std::nullopt);
  if (failed_to_start_) throw Error(Error::Kind::kSystem, finish().front());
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

void Profile::post(std::function<void(ProfileFile&)> work) {
  const std::scoped_lock lock(mutex_);
  posted_.push_back(std::move(work));
}

void Profile::do_posted_work(ProfileFile& file) {
  std::unique_lock lock(mutex_);
  const auto posted = std::exchange(posted_, {});
  lock.unlock();
  for (const auto& work : posted) work(file);
}

void Profile::add_source(std::string file, std::string cell, std::string code) {
  post([name = std::move(file), cell = std::move(cell), code = std::move(code)](ProfileFile& target) {
    target.add_source(name, cell, code);
  });
}

void Profile::add_note(std::string detail, std::string remedy) {
  post([detail = std::move(detail), remedy = std::move(remedy)](ProfileFile& file) { file.add_note(detail, remedy); });
}

void Profile::add_log(OperatorLog log, std::int64_t unknown_events) {
  post([kept = std::make_shared<OperatorLog>(std::move(log)), unknown_events](ProfileFile& file) {
    file.add_log(*kept);
    file.count_lost("unknown_events", unknown_events);
  });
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

bool Profile::goes_on() const { return is_current() && !(options_.is_forked && is_last_thread()); }

void Profile::run(const WriterInfo& identity) {
  pthread_setname_np(pthread_self(), "laptime");
  take_descriptors_of_our_own();
  ProfileBoard& board = *options_.board;
  board.enlist();
  bool has_file = false;
  try {
    ProfileFile file(options_.recording, identity, *sink_, options_.jit_maps, options_.scripts->interpreter_code());
    has_file = true;
    sample(file);
    advance_to(Stage::kStopped);
    while (goes_on() && !wait_for(Stage::kFinishing, kShortestPause)) {
    }
    do_posted_work(file);
    file.add_spans();
    board.written_bytes += file.flush();
    file.writer().close();
    if (const auto& failure = file.writer().failure()) messages_.push_back("the profile is cut short: " + *failure);
  } catch (const std::exception& error) {
    failed_to_start_ = !has_file;
    messages_.emplace_back(error.what());
  }
  hand_over_own_traffic();
  board.sign_off();
  advance_to(Stage::kStopped);
}

void Profile::sample(ProfileFile& file) {
  const auto [source, refusal] = choose_alarm_source();
  if (source == AlarmSource::kTimer) file.add_note(describe_timer(refusal), std::string(kPerfRemedy));
  StackTable stacks(*options_.scripts, *sink_, options_.folders);
  const auto sampler =
      std::make_unique<Sampler>(source, options_.board->rate, *options_.scripts, stacks, !options_.is_forked);
  const Nanos cpu_before = process_cpu_now() - thread_cpu_now();
  file.writer().add_row(tables::profiles(), monotonic_now(), {number_, name_of(source), options_.board->rate.load()});
  advance_to(Stage::kSampling);

  ProfileBoard& board = *options_.board;
  const auto write = [&] {
    file.add_aliases(sampler->standard_ids());
    do_posted_work(file);
    file.add_samples(sampler->take_samples(), stacks);
    file.count_lost("stack_samples", sampler->take_lost());
    board.written_bytes += file.flush();
  };
  const auto give_up = [&](const std::string& detail, const std::string& remedy) {
    file.add_note(detail, remedy, /*is_fault=*/true);
    messages_.push_back(detail + "; " + remedy);
  };
  std::minstd_rand random(static_cast<unsigned>(monotonic_now()));
  // It varies, so that it keeps step with no loop.
  const auto pause = [&, began = monotonic_now()] {
    const Nanos mean = std::clamp((monotonic_now() - began) / kLooksBeforeSlowing, kShortestPause, kLongestPause);
    return std::uniform_int_distribution<Nanos>(mean / 2, 3 * mean / 2)(random);
  };
  Nanos next_flush = monotonic_now() + (options_.folders.is_worker ? kShortestFlushInterval : kLongestFlushInterval);
  while (!wait_for(Stage::kStopping, pause()) && goes_on() && !file.writer().failure()) {
    const std::int64_t wanted = flushes_wanted_;
    sampler->look();
    file.add_spans();
    if (!SampleSignal::is_installed()) {
      give_up("profiling has stopped, since the program set its own handler for SIGURG", "set it before the profile");
      break;
    }
    if (monotonic_now() >= next_flush || wanted > flushes_done_) {
      const Nanos cpu = thread_cpu_now();
      write();
      next_flush = monotonic_now() + std::clamp((thread_cpu_now() - cpu) * kTimePerFlushCost, kShortestFlushInterval,
                                                kLongestFlushInterval);
      note_flush(wanted);
      if (board.written_bytes >= board.limit_bytes) {
        give_up(fmt::format("profiling has stopped at the limit of {}, and the program ran on",
                            format_bytes(static_cast<double>(board.limit_bytes))),
                "profile a shorter stretch, or raise LAPTIME_TRACE_LIMIT_MIB");
        break;
      }
    }
    hand_over_own_traffic();
  }
  is_sampling_ = false;
  if (options_.at_end) options_.at_end(wait_for(Stage::kStopping, 0) || is_last_thread());
  sampler->finish();
  const Nanos ended = monotonic_now();
  const Nanos own_cpu = thread_cpu_now();
  const Nanos others_cpu = process_cpu_now() - own_cpu - cpu_before - sampler->harness_time();
  write();
  file.writer().add_row(tables::profile_ends(), ended,
                        {std::max<Nanos>(others_cpu - file.sampled_cpu(), 0), own_cpu + sampler->time_in_handlers()});
}

}  // namespace laptime
