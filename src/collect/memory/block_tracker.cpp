#include "collect/memory/block_tracker.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "collect/memory/allocation_gate.h"
#include "collect/memory/block_residency.h"

namespace laptime::inline collect::inline memory {
namespace {

// A large block is empty until it is measured. A smaller one is full unless its first poll finds otherwise.
constexpr std::int64_t kLarge = std::int64_t{1} << 20;
constexpr std::int64_t kSmallestMeasured = std::int64_t{16} << 10;
constexpr std::size_t kMostPendingEvents = 65'536;
constexpr std::size_t kMostBlocks = 1'000'000;

}  // namespace

BlockTracker::Block& BlockTracker::insert(Address address, Block block, const Site& site) {
  block.id = last_id_ + 1;
  block.event = events_.size();
  block.print = site.print;
  events_.push_back({{.time = block.allocated,
                      .block = block.id,
                      .resident = block.resident,
                      .bytes = block.bytes,
                      .weight = block.weight,
                      .stack = site.id,
                      .allocator = block.allocator,
                      .space = block.space,
                      .activity = block.allocator == Allocator::kTensor ? site.activity : ModelActivity::kNone},
                     block.allocator == Allocator::kTensor ? site.print.layer : 0});
  ++last_id_;
  Block& kept = blocks_[address] = block;
  gate.tracked.change(address, 1);
  held_bytes_ += block.weight;
  return kept;
}

void BlockTracker::add(Address address, std::int64_t bytes, std::int64_t weight, Allocator allocator,
                       MemorySpace space) {
  const Nanos now = monotonic_now();
  // A library that is not hooked has freed it.
  if (const auto stale = blocks_.find(address); stale != blocks_.end()) report_release(extract(stale).mapped(), now);
  if (events_.size() >= kMostPendingEvents || blocks_.size() >= kMostBlocks) {
    ++lost_;
    return;
  }
  ++samples_owed_;
  const bool is_measured = space == MemorySpace::kHost && bytes >= kSmallestMeasured;
  const Block& block = insert(address,
                              {.bytes = bytes,
                               .weight = weight,
                               .resident = is_measured && bytes >= kLarge ? 0 : bytes,
                               .allocated = now,
                               .allocator = allocator,
                               .space = space},
                              sites_->here(gate.caller.load(std::memory_order_relaxed), now));
  if (is_measured) unfilled_.emplace_hint(unfilled_.end(), block.id, address);
}

BlockTracker::Blocks::node_type BlockTracker::extract(Blocks::iterator entry) {
  gate.tracked.change(entry->first, -1);
  unfilled_.erase(entry->second.id);
  held_bytes_ -= entry->second.weight;
  return blocks_.extract(entry);
}

void BlockTracker::put_back(Blocks::node_type node) {
  const Address address = node.key();
  if (const auto stale = blocks_.find(address); stale != blocks_.end())
    report_release(extract(stale).mapped(), monotonic_now());
  const Block& block = blocks_.insert(std::move(node)).position->second;
  gate.tracked.change(address, 1);
  held_bytes_ += block.weight;
  if (block.resident < block.bytes) unfilled_[block.id] = address;
}

void BlockTracker::report_release(const Block& block, Nanos now) {
  ModelActivity activity = ModelActivity::kNone;
  if (block.allocator == Allocator::kTensor) {
    const Site site = sites_->here(gate.caller.load(std::memory_order_relaxed), now);
    const bool is_same_call = site.print.value != 0 && site.print.value == block.print.value &&
                              site.print.layer == block.print.layer && site.activity == ModelActivity::kForward;
    activity = is_same_call ? ModelActivity::kScratch : site.activity;
  }
  events_.push_back({{.time = now, .block = block.id, .kind = BlockEvent::Kind::kFreed, .activity = activity}});
}

void BlockTracker::set_resident(Block& block, std::int64_t resident, Nanos now) {
  if (resident >= block.bytes - block.bytes / 100) resident = block.bytes;
  if (resident == block.bytes) unfilled_.erase(block.id);
  if (std::exchange(block.resident, resident) == resident) return;
  if (block.bytes < kLarge && block.id > last_id_taken_ && block.event) {
    events_[*block.event].event.resident = resident;
  } else {
    events_.push_back({{.time = now, .block = block.id, .resident = resident, .kind = BlockEvent::Kind::kMeasured}});
  }
}

// Measuring a block costs a hundredth of filling it, so one that is far larger than the released one is measured only
// once between two polls.
void BlockTracker::measure_youngest(const Block& released, Nanos now) {
  constexpr std::size_t kMostMeasured = 4;
  constexpr std::size_t kMostLookedAt = 16;
  constexpr std::int64_t kMostBytesPerNanosecond = 256;
  std::array<Address, kMostMeasured + 1> chosen{};
  std::size_t count = 0;
  if (const auto own = unfilled_.find(released.id); own != unfilled_.end()) chosen[count++] = own->second;
  for (const auto& [id, address] : unfilled_ | std::views::reverse | std::views::take(kMostLookedAt)) {
    Block& block = blocks_.at(address);
    if (count == chosen.size() || id == released.id || block.bytes < kLarge) continue;
    const bool is_due = block.next_check <= now && !std::exchange(block.was_measured_by_hook, true);
    if (is_due || block.bytes / 16 <= released.resident) chosen[count++] = address;
  }
  for (const Address address : std::span(chosen).first(count)) {
    Block& block = blocks_.at(address);
    if (block.bytes / kMostBytesPerNanosecond > now - block.allocated) continue;
    if (const auto resident = resident_bytes_of(address, block.bytes)) set_resident(block, *resident, now);
  }
}

std::optional<Allocator> BlockTracker::allocator_of(Address address) const {
  const auto entry = blocks_.find(address);
  return entry != blocks_.end() ? std::optional(entry->second.allocator) : std::nullopt;
}

void BlockTracker::remove(Address address) {
  const auto entry = blocks_.find(address);
  if (entry == blocks_.end()) return;
  const Nanos now = monotonic_now();
  if (entry->second.space == MemorySpace::kHost && entry->second.bytes >= kLarge) {
    // Twice, since it may turn out to be worth the others.
    const bool was_empty = entry->second.resident == 0;
    measure_youngest(entry->second, now);
    if (was_empty && entry->second.resident == entry->second.bytes) measure_youngest(entry->second, now);
  }
  report_release(extract(entry).mapped(), now);
}

std::vector<std::pair<Address, Address>> BlockTracker::overlapping(Address start, Address end) const {
  auto entry = blocks_.lower_bound(start);
  if (entry != blocks_.begin()) --entry;
  std::vector<std::pair<Address, Address>> touched;
  for (; entry != blocks_.end() && entry->first < end; ++entry) {
    const Address last = entry->first + static_cast<Address>(entry->second.bytes);
    if (last > start && entry->second.space == MemorySpace::kHost) touched.emplace_back(entry->first, last);
  }
  return touched;
}

// At most that much is gone, and the next poll finds out if it was less.
void BlockTracker::discard(Address start, Address end) {
  for (const auto& [from, to] : overlapping(start, end)) {
    Block& block = blocks_.at(from);
    const auto gone = static_cast<std::int64_t>(std::min(to, end) - std::max(from, start));
    block.next_check = 0;
    block.event.reset();
    set_resident(block, std::max<std::int64_t>(block.resident - gone, 0), monotonic_now());
    if (block.resident < block.bytes) unfilled_[block.id] = from;
  }
}

void BlockTracker::unmap(Address start, Address end) {
  for (const auto& [from, to] : overlapping(start, end)) {
    const Allocator allocator = blocks_.at(from).allocator;
    remove(from);
    // What is left of a mapping, as when it is trimmed to an alignment, counts as a new one.
    for (const auto& [part_from, part_to] : {std::pair(from, start), std::pair(end, to)}) {
      const auto bytes = static_cast<std::int64_t>(part_to - part_from);
      if (allocator == Allocator::kMapping && bytes >= interval_ / 2)
        add(part_from, bytes, bytes, allocator, MemorySpace::kHost);
    }
  }
}

std::int64_t BlockTracker::begin_resize(Address address) {
  const auto entry = blocks_.find(address);
  if (entry == blocks_.end()) return 0;
  const std::int64_t id = entry->second.id;
  Blocks::node_type& node = resizing_[id];
  node = extract(entry);
  return id;
}

std::optional<Allocator> BlockTracker::end_resize(std::int64_t ticket, Address address, std::int64_t bytes) {
  const auto held = resizing_.extract(ticket);
  if (!held) return std::nullopt;
  Blocks::node_type node = std::move(held.mapped());
  const Block old = node.mapped();
  // A string that grows in a loop is resized for each letter.
  if (address == 0 ? bytes > 0 : std::abs(bytes - old.bytes) <= old.bytes / 64) {
    if (address != 0) node.key() = address;
    put_back(std::move(node));
    return std::nullopt;
  }
  report_release(old, monotonic_now());
  if (bytes < std::max(kLarge, interval_ / 2)) return old.allocator;
  add(address, bytes, bytes, old.allocator, old.space);
  if (const auto added = blocks_.find(address); added != blocks_.end())
    set_resident(added->second, std::min(old.resident, bytes), added->second.allocated);
  return std::nullopt;
}

void BlockTracker::note_gpu_total(int device, std::int64_t bytes) {
  gpu_total_ += bytes - std::exchange(gpu_bytes_[device], bytes);
  gpu_peak_ = std::max(gpu_peak_, gpu_total_);
}

std::optional<std::int64_t> BlockTracker::take_gpu_peak() {
  return gpu_bytes_.empty() ? std::nullopt : std::optional(std::exchange(gpu_peak_, gpu_total_));
}

void BlockTracker::label(Address address, std::int64_t bytes, MemorySpace space, TensorRole role) {
  const Nanos now = monotonic_now();
  const auto entry = blocks_.find(address);
  if (entry == blocks_.end() && (bytes == 0 || blocks_.size() >= kMostBlocks)) return;
  Block& block =
      entry != blocks_.end()
          ? entry->second
          : insert(
                address,
                {.bytes = bytes, .resident = bytes, .allocated = now, .allocator = Allocator::kFound, .space = space},
                Site());
  if (std::exchange(block.role, role) != role)
    events_.push_back({{.time = now, .block = block.id, .kind = BlockEvent::Kind::kLabelled, .role = role}});
}

std::vector<ResidencyCheck> BlockTracker::due_checks(Nanos now, bool all) const {
  std::vector<ResidencyCheck> checks;
  for (const auto& [id, address] : unfilled_) {
    const Block& block = blocks_.at(address);
    if (all || block.next_check <= now) checks.push_back({id, address, block.bytes});
  }
  if (!all) return checks;
  for (const auto& [address, block] : blocks_) {
    if (block.space == MemorySpace::kHost && block.allocator != Allocator::kFound && block.bytes >= kLarge &&
        !unfilled_.contains(block.id))
      checks.push_back({block.id, address, block.bytes});
  }
  return checks;
}

void BlockTracker::apply(std::span<const ResidencyCheck> checks) {
  // Blocks that stay as they are take no more than this share of a core.
  constexpr Nanos kTimePerCost = 500;
  const Nanos now = monotonic_now();
  const auto unfilled = static_cast<Nanos>(unfilled_.size());
  for (const ResidencyCheck& check : checks) {
    const auto entry = blocks_.find(check.address);
    if (entry == blocks_.end() || entry->second.id != check.block) continue;
    if (!check.resident) {
      report_release(extract(entry).mapped(), now);
      continue;
    }
    Block& block = entry->second;
    block.was_measured_by_hook = false;
    const bool is_filling = *check.resident > block.resident;
    // A hook may have measured it since, and found more.
    if (is_filling || block.bytes < kLarge || block.resident == block.bytes) set_resident(block, *check.resident, now);
    block.next_check = is_filling ? now : now + std::min(check.cost * unfilled * kTimePerCost, now - block.allocated);
  }
}

std::vector<PendingEvent> BlockTracker::take_events() {
  last_id_taken_ = last_id_;
  std::vector<PendingEvent> events;
  events.reserve(events_.size());
  events.swap(events_);
  return events;
}

void BlockTracker::adapt_interval(Nanos elapsed) {
  constexpr double kSamplesPerSecond = 1000;
  constexpr double kFlood = 8;  // times that rate
  constexpr double kBurst = 20'000;
  constexpr std::int64_t kCoarsestInterval = std::int64_t{16} << 20;
  constexpr std::int64_t kLeastSamplesHeld = 128;
  constexpr std::size_t kManyBlocks = 100'000;
  const double refill = kSamplesPerSecond * to_seconds(elapsed);
  const double before = samples_owed_;
  samples_owed_ = std::clamp(samples_owed_ - refill, 0.0, kBurst + refill);
  // Short of a flood, what is held must still have enough of them.
  const std::int64_t coarsest =
      std::clamp(static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(held_bytes_ / kLeastSamplesHeld))),
                 4 * kFinestInterval, kCoarsestInterval);
  if (before > kBurst + 2 * refill || blocks_.size() > kManyBlocks) {
    const bool is_flooded = before > kBurst + kFlood * refill;
    if (interval_ < (is_flooded ? kCoarsestInterval : coarsest)) interval_ *= 2;
  } else if (samples_owed_ < kBurst - kSamplesPerSecond / 2) {
    interval_ = std::max(interval_ / 2, kFinestInterval);
  }
  gate.interval.store(interval_, std::memory_order_relaxed);
}

}  // namespace laptime::inline collect::inline memory
