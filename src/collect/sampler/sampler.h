// Samples all threads of this process, and splits each one's elapsed time into user code, the kernel and waiting.
//
// A thread in user code takes its own samples, in a signal handler, when its CPU-time timer rings. No signal comes in
// the kernel or off the CPU, so those two are found by polling the thread's clocks, and kept as debts. At each poll,
// the growth of its CPU clock is added to `cpu_owed`, that of its system time to `system_owed`, and the rest of the
// elapsed time to `waiting_owed`. Its own samples pay off `cpu_owed`. The other two debts are paid as one sample each,
// on the Python line where a poll finds the thread in the kernel or blocked. A debt that grows past one and a half
// polls is paid on the last known line. So a thread's samples add up to its clocks, and only their lines are estimates.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "collect/sampler/awaits.h"
#include "collect/sampler/profile_stacks.h"
#include "collect/sampler/raw_tables.h"
#include "collect/sampler/sample_signal.h"
#include "collect/sampler/sampling_timer.h"

namespace laptime::inline collect::inline sampler {

struct TakenSample {
  Nanos time = 0;
  Nanos weight = 0;
  pid_t thread = 0;
  // Native stands for all user code, until the instruction's library is known.
  SampleState state = SampleState::kNative;
  // For time in the kernel, that of the sample before.
  Address instruction = 0;
  StackId stack = 0;
  Address layer = 0;
  const std::string* scope = nullptr;
  // Of a sample in user code.
  std::vector<StackSegment> segments;
  std::string stack_copy;
};

// For one thread of its own, which it leaves out.
class Sampler {
 public:
  Sampler(TimerSource source, std::int64_t rate, ScriptStacks& scripts, ProfileStacks& stacks, bool counts_waiting);

  // Every few milliseconds. It also finds new threads.
  void poll();
  // These threads have no timers until the next call. 0 stands for all.
  void hold_timers(const std::set<pid_t>& threads);
  // Stops the timers, and takes what is left.
  void finish();

  std::vector<TakenSample> take_samples() { return std::exchange(samples_, {}); }
  // Of the threads that have had a sample since the last call.
  std::map<std::thread::id, pid_t> take_standard_ids() { return std::exchange(standard_ids_, {}); }
  std::int64_t take_lost() { return std::exchange(lost_, 0); }
  Nanos time_in_handlers() const { return signal_.time_in_handlers(); }
  // The CPU time of the samples that were left out, as they were IPython's or laptime's.
  Nanos harness_time() const { return harness_time_; }

 private:
  struct Thread {
    pid_t id = 0;
    SampleRing* ring = nullptr;  // null if it can't be sampled
    std::optional<SamplingTimer> timer;
    PolledFile stat;
    Nanos seen = 0;
    Nanos cpu = 0;
    Nanos system = 0;
    Nanos system_owed = 0;
    Nanos waiting_owed = 0;
    // All that is not yet in a sample, which the coarse system time must not exceed.
    Nanos cpu_owed = 0;
    bool blocked = false;
    Address instruction = 0;
    Address layer = 0;
    StackTable::Found last_seen;
    AwaitShares awaits;  // if its stack is an idle event loop
  };

  void find_threads(Nanos now, bool are_new);
  bool is_overdue(const Thread& thread) const;
  // Only a thread that takes the signal has a timer.
  void update_timer(Thread& thread);
  // False once it has ended.
  bool poll_thread(Thread& thread, Address script_thread, Nanos now);
  void take_own_samples(Thread& thread, Nanos now);
  void read_stack(Thread& thread, Address script_thread, Nanos now);
  void pay_system(Thread& thread, Nanos now);
  void pay_waiting(Thread& thread, Nanos now);
  void add(const Thread& thread, Nanos time, Nanos weight, SampleState state);

  TimerSource source_;
  std::int64_t rate_;
  ScriptStacks* scripts_;
  ProfileStacks* stacks_;
  bool counts_waiting_;
  pid_t pid_ = getpid();
  SampleSignal signal_;
  FileDescriptor tasks_ = FileDescriptor::open("/proc/self/task", O_RDONLY);
  std::map<pid_t, Thread> threads_;
  std::set<pid_t> held_;
  std::map<std::thread::id, pid_t> standard_ids_;
  PageReader memory_;
  RawSample raw_;
  std::vector<TakenSample> samples_;
  std::int64_t lost_ = 0;
  Nanos harness_time_ = 0;
};

}  // namespace laptime::inline collect::inline sampler
