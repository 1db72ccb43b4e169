// A profile's allocations: it holds the hooks while the profile samples, and turns the tracker's events into rows.
#pragma once

#include <memory>
#include <vector>

#include "collect/memory/block_tracker.h"
#include "collect/sampler/profile.h"

namespace laptime::inline collect::inline memory {

class MemoryCollector final : public PolledCollector {
 public:
  MemoryCollector(std::unique_ptr<AllocationSites> sites, bool counts_arenas)
      : sites_(std::move(sites)), counts_arenas_(counts_arenas) {}
  MemoryCollector(const MemoryCollector&) = delete;
  MemoryCollector& operator=(const MemoryCollector&) = delete;
  ~MemoryCollector() override { stop(); }  // NOLINT(bugprone-exception-escape): only if a mutex fails

  void begin(ProfileFile& file) override;
  void poll(StackTable& stacks) override;
  void end(StackTable& stacks) override;

 private:
  void collect(StackTable& stacks, bool is_last);
  void write(std::vector<PendingEvent>& events, AllocationSites::News news, StackTable& stacks);
  void stop();

  std::unique_ptr<AllocationSites> sites_;
  BlockTracker tracker_{*sites_};
  bool counts_arenas_;
  bool is_on_ = false;
  ProfileFile* file_ = nullptr;
  std::shared_ptr<EventTrack> track_;
  Nanos last_poll_ = 0;
  // The stack table's numbers, by ours.
  std::vector<std::uint32_t> lines_{0};
  std::vector<StackTable::Found> stacks_{1};
};

}  // namespace laptime::inline collect::inline memory
