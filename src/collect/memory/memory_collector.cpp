#include "collect/memory/memory_collector.h"

#include "collect/memory/allocation_gate.h"
#include "collect/memory/block_residency.h"
#include "collect/memory/library_patches.h"
#include "collect/sampler/pause_meter.h"

namespace laptime::inline collect::inline memory {
namespace {

constexpr std::string_view kRemedy = "use one memory profiler at a time";

std::int64_t resident_or_null() {
  const std::int64_t bytes = own_resident_bytes();
  return bytes > 0 ? bytes : kNull;
}

}  // namespace

void MemoryCollector::begin(ProfileFile& file) {
  file_ = &file;
  is_on_ = true;
  if (!patch_libraries(sites_->scripts().interpreter_code(), counts_arenas_)) {
    stop();
    file.add_note("the profile has no allocations, since another tool has hooked malloc", kRemedy);
    return;
  }
  track_ = file.add_track();
  last_poll_ = monotonic_now();
  track_->add_row(tables::memory_readings(), last_poll_, {resident_or_null(), kNull});
  set_tracker(&tracker_);
}

void MemoryCollector::poll(StackTable& stacks) {
  if (!is_on_) return;
  const bool has_hooks = patch_new_libraries();
  collect(stacks, /*is_last=*/!has_hooks);
  if (has_hooks) return;
  stop();
  file_->add_note("the profile's allocations end where another tool has hooked malloc", kRemedy);
}

void MemoryCollector::end(StackTable& stacks) {
  if (is_on_) collect(stacks, /*is_last=*/true);
  stop();
}

void MemoryCollector::stop() {
  if (!std::exchange(is_on_, false)) return;
  set_tracker(nullptr);
  restore_libraries();
}

void MemoryCollector::collect(StackTable& stacks, bool is_last) {
  std::vector<ResidencyCheck> checks;
  with_tracker([&](BlockTracker& tracker) { checks = tracker.due_checks(monotonic_now(), is_last); });
  for (Nanos before = monotonic_now(); ResidencyCheck& check : checks) {
    check.resident = resident_bytes_of(check.address, check.bytes);
    check.cost = -std::exchange(before, monotonic_now());
    check.cost += before;
  }
  const std::int64_t resident = resident_or_null();
  std::vector<PendingEvent> events;
  AllocationSites::News news;
  std::optional<std::int64_t> gpu_bytes;
  std::int64_t lost = 0;
  with_tracker([&](BlockTracker& tracker) {
    tracker.apply(checks);
    events = tracker.take_events();
    news = sites_->take_news();
    gpu_bytes = tracker.take_gpu_peak();
    lost = tracker.take_lost();
    const Nanos now = monotonic_now();
    tracker.adapt_interval(now - std::exchange(last_poll_, now));
  });
  write(events, std::move(news), stacks);
  track_->add_row(tables::memory_readings(), last_poll_, {resident, gpu_bytes});
  file_->count_lost("allocations", lost);
}

void MemoryCollector::write(std::vector<PendingEvent>& events, AllocationSites::News news, StackTable& stacks) {
  for (SourceLine& line : news.lines) lines_.push_back(stacks.number_of(line, sites_->is_worker()));
  for (std::vector<std::uint32_t>& site : news.sites) {
    for (std::uint32_t& line : site) line = line < lines_.size() ? lines_[line] : 0;
    stacks_.push_back(stacks.add(site, /*is_programs_main_thread=*/false));
  }
  std::pair<Address, TextId> last_layer;
  for (auto& [event, layer] : events) {
    const StackTable::Found& found = stacks_[event.stack < stacks_.size() ? event.stack : 0];
    event.stack = found.stack;
    // What laptime allocates, as when it reads a framework's trace, is not the program's.
    if (found.is_harness) event.weight = 0;
    if (layer == 0) continue;
    if (layer != last_layer.first) {
      const std::string* scope = sites_->scripts().scope_of(layer);
      last_layer = {layer, scope != nullptr ? file_->add_text(*scope) : 0};
    }
    event.scope = last_layer.second;
  }
  track_->use([&](RowTrack& rows) {
    for (const PendingEvent& pending : events) add_block_event(rows, pending.event);
  });
}

}  // namespace laptime::inline collect::inline memory
