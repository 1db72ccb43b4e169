// One process's part in a profile: a thread that samples the others, and the file that their samples and operators go
// to. A forked child must let go of it without destroying it.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "collect/modes/control.h"
#include "collect/sampler/profile_file.h"
#include "collect/sampler/sampler.h"

namespace laptime::inline collect::inline sampler {

// Another collector that the profile's thread runs, whose rows refer to the same stacks as the samples.
class PolledCollector {
 public:
  PolledCollector() = default;
  PolledCollector(const PolledCollector&) = delete;
  PolledCollector& operator=(const PolledCollector&) = delete;
  virtual ~PolledCollector() = default;

  // As sampling begins, at each poll of the threads, and as sampling ends.
  virtual void begin(ProfileFile& file) = 0;
  virtual void poll(StackTable& stacks) = 0;
  virtual void end(StackTable& stacks) = 0;
};

// What the process brings to it.
struct ProfileSetup {
  std::unique_ptr<BufferPool> buffers;
  std::shared_ptr<ProfileControl> control;
  std::unique_ptr<ScriptStacks> scripts;
  CodeFolders folders;
  std::vector<std::string> jit_maps;
  // Its stack then begins with its parent's line, which is not waiting when the child is.
  bool is_forked = false;
  bool is_worker = false;  // its main program is a pool's, and not the user's
  // Called on the profile's thread as sampling ends: because it was asked to, or else by another process or a fault.
  std::function<void(bool was_asked)> at_end;
  std::shared_ptr<PolledCollector> memory;  // may be null
};

class Profile {
 public:
  // Throws if it has no monitor, or can't start its thread.
  explicit Profile(ProfileSetup setup);
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;
  ~Profile() { finish(); }  // NOLINT(bugprone-exception-escape): only if a thread joined itself

  const ProfileOptions& options() const { return options_; }
  const std::shared_ptr<ProfileFile>& file() const { return file_; }
  bool is_sampling() const { return is_sampling_ && is_current(); }

  // The thread has no timer from when the first returns until the second is called, and after that only if it does
  // not block the signal. 0 stands for all threads.
  void hold_timer(pid_t thread);
  void release_timer(pid_t thread);

  // Waits until all that has happened is in the event buffers.
  void flush();
  // So that a framework's profiler can be stopped unobserved.
  void stop_sampling();
  // Returns what the user should be told.
  std::vector<std::string> finish();

 private:
  enum class Stage : std::uint8_t { kStarting, kSampling, kStopping, kStopped, kFinishing };

  bool is_current() const { return number_ != 0 && setup_.control->current == number_; }
  bool goes_on() const;
  void run();
  void sample();
  // Why sampling must stop, and the remedy.
  std::optional<std::pair<std::string, std::string>> find_obstacle() const;
  // False once sampling is to stop.
  bool pause_sampling(Sampler& sampler, Nanos pause);
  void note_flush(std::int64_t number);
  void advance_to(Stage stage);
  bool wait_for(Stage stage, std::optional<Nanos> patience);

  ProfileSetup setup_;
  std::int64_t number_;
  ProfileOptions options_;
  const PoolControl* buffers_;
  std::shared_ptr<ProfileFile> file_;
  std::mutex mutex_;
  std::condition_variable changed_;
  Stage stage_ = Stage::kStarting;
  std::vector<std::string> messages_;  // the thread's, until it is joined
  std::atomic<std::int64_t> flushes_wanted_ = 0;
  std::int64_t flushes_done_ = 0;
  std::set<pid_t> held_;
  std::int64_t holds_wanted_ = 0;
  std::int64_t holds_done_ = 0;
  std::atomic<bool> is_sampling_ = true;
  std::thread thread_;
};

}  // namespace laptime::inline collect::inline sampler
