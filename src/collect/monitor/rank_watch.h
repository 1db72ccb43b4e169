#pragma once

#include <poll.h>

#include <optional>
#include <unordered_map>
#include <vector>

#include "base/cpu_budget.h"
#include "base/launcher.h"
#include "collect/ipc/shared_segment.h"
#include "collect/monitor/collective_threads.h"
#include "collect/sensors/ending.h"
#include "collect/sensors/thread_state.h"
#include "collect/sensors/tree_sensor.h"
#include "format/tables.h"
#include "format/writer.h"

namespace laptime::inline collect::inline monitor {

// Finds the ranks and workers in the tree, and samples each with its descendants. A rank begins at the process whose
// launcher's variables differ from its parent's, or else at one that has joined a process group, so it needs to know
// nothing of laptime.
class RankWatch {
 public:
  RankWatch(SegmentHeader& page, SystemRoot root, Writer& writer);

  // After each read of the tree. True if a rank has begun or ended.
  bool update(Nanos now, const TreeSensor& tree);
  void store_sample(Nanos now);
  // What the living ones have used so far.
  void store_progress(Nanos now);
  // Each becomes readable when a rank ends, which is the time to ask how.
  void add_descriptors(std::vector<pollfd>& to) const;

  // The pid at which the rank of that process begins, or 0.
  pid_t first_process_of(pid_t member) const;

 private:
  struct Life {
    std::int64_t id = 0;
    std::size_t slot = 0;
    pid_t pid = 0;
    std::optional<Membership> membership;
    Ending ending;
    Nanos began = 0;
    // Of a process that is older than its life here. It is taken at the first reading.
    std::optional<Usage> before;
    // Of one of Ray's workers, which is followed only while that is attached.
    std::optional<pid_t> raylet;
    bool is_idle = false;
    bool has_only_gloo = false;
    std::int64_t parents_life = 0;
    std::vector<const Process*> members;
    std::optional<MainThread> main_thread;

    Usage used;
    bool io_known = false;
    std::int64_t memory_bytes = 0;
    std::int64_t peak_bytes = 0;
    std::optional<Nanos> running;
    std::int64_t waiting_looks = 0;
    std::int64_t blocked_looks = 0;
    std::optional<int> status;
    bool ended = false;

    bool is_spawned() const { return membership && membership->launcher == launcher::kSpawned; }
  };

  using Values = std::array<std::int64_t, kRankColumns>;
  struct Slot {
    bool taken = false;
    // Of its earlier lives, so that its running totals never fall.
    Values carried{};
  };

  struct Known {
    std::string name;  // when its variables were read; empty to read them again
    std::int64_t start_ticks = 0;
    std::optional<Membership> membership;
    std::int64_t life = 0;
    std::int64_t round = 0;
    CollectiveThreads threads;
  };

  // A rank that was started by another, as Lightning's are by rank 0, and has ended.
  struct Unreaped {
    pid_t pid = 0;
    std::int64_t parents_life = 0;
    Usage used;
  };

  void vacate_slot(const Life& life);
  void find_members(Nanos now, const TreeSensor& tree);
  void link_to_parent(Life& life, const Process& process);
  void take_off_reaped_ranks(const TreeSensor& tree);
  void examine(const Process& process, Known& known, Nanos now);
  void look_for_process_group(const Process& process, Known& known, Nanos now);
  bool is_supervisors_helper(const Process& process) const;
  // The engine and the worker's name.
  std::optional<std::pair<std::string_view, std::string>> worker_at(const Process& process);
  std::int64_t begin_life(const Process& process, const std::optional<Membership>& membership,
                          std::string_view launcher, std::optional<std::string_view> worker, Nanos now);
  void measure(Life& life, const TreeSensor& tree, Nanos now);
  void excuse_ray_worker(Life& life, const Process* top);
  void look_at_main_thread(Life& life, Nanos now);
  void note_unexplained_sleep(Nanos now);
  void store_end(const Life& life, Nanos now);
  Values values_of(const Life& life) const;
  Life* life_with(std::int64_t id);

  SegmentHeader* page_;
  SystemRoot root_;
  Writer* writer_;
  CpuBudget threads_budget_{0.0005, 200 * kMillisecond};
  Nanos started_;
  Nanos previous_look_;
  std::unordered_map<pid_t, Known> known_;
  std::unordered_map<std::int64_t, Life> lives_;
  std::vector<Unreaped> unreaped_;
  std::vector<Slot> slots_;
  BlockBuilder* samples_ = nullptr;
  std::vector<std::int64_t> row_;
  std::int64_t explained_sleeps_ = 0;
  std::int64_t unexplained_sleeps_ = 0;
  std::int64_t round_ = 0;
  std::int64_t last_id_ = 0;
};

}  // namespace laptime::inline collect::inline monitor
