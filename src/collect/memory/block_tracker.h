// The sampled blocks that are alive, and the events that wait for the profile's thread. It is used under the hooks'
// lock.
//
// A large block counts only as far as it is resident. It begins empty, and is measured at each poll until it is full.
// Memory is at its highest just before something is freed, so a large block's release also measures the youngest.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/random.h"
#include "collect/memory/allocation_sites.h"

namespace laptime::inline collect::inline memory {

// An event whose `stack` is still a site's id.
struct PendingEvent {
  BlockEvent event;
  Address layer = 0;
};

struct ResidencyCheck {
  std::int64_t block = 0;
  Address address = 0;
  std::int64_t bytes = 0;
  // The answer, and what it has cost.
  std::optional<std::int64_t> resident;
  Nanos cost = 0;
};

class BlockTracker {
 public:
  static constexpr std::int64_t kFinestInterval = std::int64_t{256} << 10;

  explicit BlockTracker(AllocationSites& sites) : sites_(&sites) {}

  // For the hooks.
  Address script_thread() const { return sites_->scripts().this_thread(); }
  std::int64_t random_below(std::int64_t end) {
    return static_cast<std::int64_t>(random_.below(static_cast<std::size_t>(end)));
  }
  void add(Address address, std::int64_t bytes, std::int64_t weight, Allocator allocator, MemorySpace space);
  std::optional<Allocator> allocator_of(Address address) const;
  void remove(Address address);
  void unmap(Address start, Address end);
  void discard(Address start, Address end);
  std::int64_t begin_resize(Address address);
  // Gives the allocator if the block is now to be sampled like a new one.
  std::optional<Allocator> end_resize(std::int64_t ticket, Address address, std::int64_t bytes);
  void note_gpu_total(int device, std::int64_t bytes);
  void count_lost() { ++lost_; }

  // For a model's storage. One that has no sample is tracked from now on.
  void label(Address address, std::int64_t bytes, MemorySpace space, TensorRole role);

  // For the profile's thread, which measures without the lock. With `all`, also the blocks that were found full.
  std::vector<ResidencyCheck> due_checks(Nanos now, bool all) const;
  void apply(std::span<const ResidencyCheck> checks);
  std::vector<PendingEvent> take_events();
  std::int64_t take_lost() { return std::exchange(lost_, 0); }
  // The most since the last call. Empty without a GPU.
  std::optional<std::int64_t> take_gpu_peak();
  // Samples come from a token bucket: the interval doubles while that is empty, and halves when it has filled again.
  void adapt_interval(Nanos elapsed);
  std::int64_t interval() const { return interval_; }

 private:
  struct Block {
    std::int64_t id = 0;
    std::int64_t bytes = 0;
    std::int64_t weight = 0;
    std::int64_t resident = 0;
    Nanos allocated = 0;
    Nanos next_check = 0;
    std::optional<std::size_t> event;  // of its allocation, which a first measurement corrects while it is pending
    StackPrint print;
    Allocator allocator = Allocator::kMalloc;
    MemorySpace space = MemorySpace::kHost;
    TensorRole role = TensorRole::kOther;
    bool was_measured_by_hook = false;  // since the last poll
  };
  using Blocks = std::map<Address, Block>;

  Block& insert(Address address, Block block, const Site& site);
  Blocks::node_type extract(Blocks::iterator entry);
  // The first address of each such block of the host's, and its end.
  std::vector<std::pair<Address, Address>> overlapping(Address start, Address end) const;
  void put_back(Blocks::node_type node);
  void report_release(const Block& block, Nanos now);
  void measure_youngest(const Block& released, Nanos now);
  void set_resident(Block& block, std::int64_t resident, Nanos now);

  AllocationSites* sites_;
  Random random_{static_cast<std::uint64_t>(monotonic_now())};
  Blocks blocks_;
  std::map<std::int64_t, Address> unfilled_;            // by id
  std::map<std::int64_t, Blocks::node_type> resizing_;  // by id
  std::vector<PendingEvent> events_;
  std::int64_t last_id_ = 0;
  std::int64_t last_id_taken_ = 0;
  std::int64_t lost_ = 0;
  std::int64_t held_bytes_ = 0;
  std::map<int, std::int64_t> gpu_bytes_;
  std::int64_t gpu_total_ = 0;
  std::int64_t gpu_peak_ = 0;
  std::int64_t interval_ = kFinestInterval;
  double samples_owed_ = 0;
};

}  // namespace laptime::inline collect::inline memory
