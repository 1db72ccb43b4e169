// The part of sampling that runs in the signal handler. A thread notes its own registers, machine stack and Python
// stack, so all are of one instant. It takes no lock and allocates nothing.
#pragma once

#include <array>
#include <atomic>
#include <csignal>
#include <memory>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "collect/sampler/script_stacks.h"
#include "collect/sampler/stack_copy.h"

namespace laptime::inline collect::inline sampler {

inline constexpr std::size_t kMostSampledThreads = 1024;

struct RawSample {
  Nanos time = 0;
  Nanos weight = 0;  // the thread's time in user code since its last sample
  Address instruction = 0;
  Address layer = 0;
  std::vector<CodeAddress> stack;
  std::vector<Evaluation> evaluations;
  std::string stack_copy;  // empty if it had no room
};

// A lock-free single-producer, single-consumer (SPSC) ring, from one thread's signal handler to the sampler's thread.
// Each side advances only its own counter, after it has copied a sample's words. A sample that does not fit is counted
// as lost. The copies of the machine stack lie in an arena beside it, which starts anew whenever the ring is empty. So
// only few of its pages are ever touched.
class SampleRing {
 public:
  SampleRing(std::int64_t rate, Nanos cpu, Nanos user_time_counted);

  void add(const Registers& registers, const ScriptStacks& scripts);
  // False if there is none.
  bool take(RawSample& sample);

  Nanos cpu_at_last_sample() const { return cpu_at_last_sample_; }
  // Known from its first sample on.
  std::thread::id standard_id() const { return standard_id_; }
  std::int64_t take_lost() { return lost_.exchange(0); }

 private:
  // A third of a second of deep stacks. Only the pages that are used take memory.
  static constexpr std::size_t kWords = std::size_t{1} << 15;
  using Words = std::array<std::uint64_t, kWords>;

  static constexpr std::size_t kMostEvaluations = 128;

  // Gives its size.
  std::size_t copy_stack(const Registers& registers, std::span<const Evaluation> evaluations);

  std::unique_ptr<Words> words_ = std::make_unique_for_overwrite<Words>();
  std::size_t arena_bytes_;
  std::unique_ptr<char[]> arena_;  // NOLINT(*-avoid-c-arrays): a vector would touch every page
  std::size_t arena_used_ = 0;
  std::atomic<std::size_t> written_ = 0;
  std::atomic<std::size_t> taken_ = 0;
  std::atomic<std::int64_t> lost_ = 0;
  std::atomic<Nanos> cpu_at_last_sample_;
  std::atomic<std::thread::id> standard_id_;
  Nanos user_time_counted_;
  // The handler's scratch space. It is kept here because the interrupted thread's stack may be nearly full.
  PageReader memory_;
  std::array<CodeAddress, kDeepestStack> stack_;
  std::array<Evaluation, kMostEvaluations> evaluations_;
};

// Holds the signal while it lives. A process has one at a time, and a forked child has none.
class SampleSignal {
 public:
  explicit SampleSignal(const ScriptStacks& scripts);
  SampleSignal(const SampleSignal&) = delete;
  SampleSignal& operator=(const SampleSignal&) = delete;
  ~SampleSignal();

  // False once the program has put a handler of its own in the place of ours.
  static bool is_installed();
  // In all threads.
  static void discard_pending();
  // Null if all slots are taken.
  SampleRing* add_thread(pid_t thread, std::int64_t rate, Nanos cpu, Nanos user_time_counted);
  // Only when the thread has ended.
  void remove_thread(pid_t thread);
  Nanos time_in_handlers() const { return time_in_handlers_; }

 private:
  static void handle(int number, siginfo_t* signal, void* context);

  // Past the end if it has none.
  std::size_t slot_of(pid_t thread) const;

  const ScriptStacks* scripts_;
  std::array<std::atomic<pid_t>, kMostSampledThreads> threads_{};
  std::array<std::unique_ptr<SampleRing>, kMostSampledThreads> rings_;
  std::atomic<Nanos> time_in_handlers_ = 0;
};

}  // namespace laptime::inline collect::inline sampler
