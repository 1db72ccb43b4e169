#include "collect/sampler/sample_signal.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <thread>
#include <tuple>

#include "collect/sampler/sampling_timer.h"

namespace laptime::inline collect::inline sampler {
namespace {

constexpr std::size_t kHeadWords = 8;
// Room for the largest copies between two polls. Only the pages that are used take memory.
constexpr std::size_t kSmallestArena = 512 << 10;
constexpr std::size_t kLargestArena = 16 << 20;
constexpr std::size_t kArenaBytesPerHertz = 12 << 10;
// A thread that has had the signal blocked was not on this line all the while.
constexpr Nanos kHeaviestSample = 100 * kMillisecond;

constinit std::atomic<SampleSignal*> active = nullptr;
constinit std::atomic<int> handlers_running = 0;
struct sigaction programs_action{};

void pass_on(int number, siginfo_t* signal, void* context) {
  if (programs_action.sa_handler == SIG_DFL || programs_action.sa_handler == SIG_IGN) return;
  (programs_action.sa_flags & SA_SIGINFO) != 0 ? programs_action.sa_sigaction(number, signal, context)
                                               : programs_action.sa_handler(number);
}

void give_signal_back() {
  if (SampleSignal::is_installed()) sigaction(kSampleSignal, &programs_action, nullptr);
}

[[maybe_unused]] const int forgets_in_child = pthread_atfork(nullptr, nullptr, [] {
  if (active.exchange(nullptr) != nullptr) give_signal_back();
  handlers_running = 0;
});

}  // namespace

SampleRing::SampleRing(std::int64_t rate, Nanos cpu, Nanos user_time_counted)
    : arena_bytes_(std::clamp(static_cast<std::size_t>(rate) * kArenaBytesPerHertz, kSmallestArena, kLargestArena)),
      arena_(new (std::nothrow) char[arena_bytes_]),
      cpu_at_last_sample_(cpu),
      user_time_counted_(user_time_counted) {}

std::size_t SampleRing::copy_stack(const Registers& registers, std::span<const Evaluation> evaluations) {
  if (!arena_) return 0;
  if (taken_ == written_) arena_used_ = 0;
  // The C library puts a thread's descriptor at the base of its stack.
  const auto base = static_cast<Address>(pthread_self());
  const std::size_t bytes = copy_own_stack(registers, evaluations.empty() ? base : evaluations.front().on_stack,
                                           evaluations.empty() ? base : evaluations.back().on_stack,
                                           std::span(arena_.get(), arena_bytes_).subspan(arena_used_));
  arena_used_ += bytes;
  return bytes;
}

void SampleRing::add(const Registers& registers, const ScriptStacks& scripts) {
  const Nanos time = monotonic_now();
  const Nanos cpu = cpu_at_last_sample_ = cpu_time_of(0).value_or(0);
  const Nanos weight = std::max<Nanos>(cpu - system_time_of(0) - user_time_counted_, 0);
  user_time_counted_ += weight;
  const Address thread = scripts.this_thread();
  const auto [depth, layer, evaluations] =
      thread != 0 ? scripts.read_with_evaluations(thread, memory_, stack_, evaluations_) : StackHead();
  standard_id_ = std::this_thread::get_id();
  std::size_t position = written_;
  if (position + kHeadWords + 2 * (depth + evaluations) - taken_ > kWords) {
    ++lost_;
    return;
  }
  const auto put = [&](auto word) { (*words_)[position++ % kWords] = static_cast<std::uint64_t>(word); };
  put(time);
  put(std::min(weight, kHeaviestSample));
  put(registers.instruction);
  put(layer);
  const std::size_t copied = copy_stack(registers, std::span(evaluations_).first(evaluations));
  put(arena_used_ - copied);
  put(copied);
  put(evaluations);
  for (const Evaluation& evaluation : std::span(evaluations_).first(evaluations)) {
    put(evaluation.on_stack);
    put(evaluation.depth);
  }
  put(depth);
  for (const CodeAddress& frame : std::span(stack_).first(depth)) {
    put(frame.code);
    put(frame.instruction);
  }
  written_ = position;
}

bool SampleRing::take(RawSample& sample) {
  std::size_t position = taken_;
  if (position == written_) return false;
  const auto next = [&] { return (*words_)[position++ % kWords]; };
  sample.time = static_cast<Nanos>(next());
  sample.weight = static_cast<Nanos>(next());
  sample.instruction = next();
  sample.layer = next();
  const char* copy = arena_.get() + next();
  sample.stack_copy.assign(copy, copy + next());
  sample.evaluations.resize(next());
  for (Evaluation& evaluation : sample.evaluations) evaluation = {next(), next()};
  sample.stack.resize(next());
  for (CodeAddress& frame : sample.stack) frame = {next(), next()};
  taken_ = position;
  return true;
}

SampleSignal::SampleSignal(const ScriptStacks& scripts) : scripts_(&scripts) {
  active = this;
  if (is_installed()) return;
  struct sigaction action{};
  action.sa_sigaction = handle;
  // Go's threads have small stacks, and demand the other one.
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
  // No handler of the program's may jump out of ours.
  sigfillset(&action.sa_mask);
  sigaction(kSampleSignal, nullptr, &programs_action);
  sigaction(kSampleSignal, &action, nullptr);
}

SampleSignal::~SampleSignal() {
  active = nullptr;
  while (handlers_running > 0) std::this_thread::sleep_for(std::chrono::microseconds(50));
  give_signal_back();
}

bool SampleSignal::is_installed() {
  struct sigaction now{};
  return sigaction(kSampleSignal, nullptr, &now) == 0 && now.sa_sigaction == handle;
}

// Ignoring a signal discards it, even where it is blocked.
void SampleSignal::discard_pending() {
  struct sigaction ignore{};
  ignore.sa_handler = SIG_IGN;
  struct sigaction before{};
  if (sigaction(kSampleSignal, &ignore, &before) == 0) sigaction(kSampleSignal, &before, nullptr);
}

std::size_t SampleSignal::slot_of(pid_t thread) const {
  return static_cast<std::size_t>(std::ranges::find(threads_, thread, [](const auto& id) { return id.load(); }) -
                                  threads_.begin());
}

SampleRing* SampleSignal::add_thread(pid_t thread, std::int64_t rate, Nanos cpu, Nanos user_time_counted) {
  const auto slot = slot_of(0);
  if (slot == threads_.size()) return nullptr;
  rings_[slot] = std::make_unique<SampleRing>(rate, cpu, user_time_counted);
  threads_[slot] = thread;
  return rings_[slot].get();
}

void SampleSignal::remove_thread(pid_t thread) {
  const auto slot = slot_of(thread);
  threads_.at(slot) = 0;
  // Only the kernel has said that the thread is gone. This load orders its last handler before the ring is freed.
  std::ignore = handlers_running.load();
  rings_[slot].reset();
}

void SampleSignal::handle(int number, siginfo_t* signal, void* context) {
  if (!SamplingTimer::sent(*signal)) {
    pass_on(number, signal, context);
    return;
  }
  const int saved_errno = errno;
  ++handlers_running;
  if (SampleSignal* self = active) {
    if (const std::size_t slot = self->slot_of(static_cast<pid_t>(syscall(SYS_gettid))); slot < kMostSampledThreads) {
      SampleRing& ring = *self->rings_[slot];
      ring.add(registers_in(context), *self->scripts_);
      self->time_in_handlers_ += cpu_time_of(0).value_or(0) - ring.cpu_at_last_sample();
    }
  }
  --handlers_running;
  errno = saved_errno;
}

}  // namespace laptime::inline collect::inline sampler
