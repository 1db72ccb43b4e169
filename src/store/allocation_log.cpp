#include "store/allocation_log.h"

#include <algorithm>

#include "format/rows.h"
#include "format/tables.h"
#include "store/profile_reader.h"
#include "store/users_lines.h"

namespace laptime::inline store {
namespace {

// So that no sum of a damaged file's sizes overflows.
constexpr std::int64_t kLargestBlock = std::int64_t{1} << 46;

std::int64_t size_of(std::int64_t stored, std::int64_t if_null) {
  return stored == kNull ? if_null : std::clamp<std::int64_t>(stored, 0, kLargestBlock);
}

template <typename Enum>
Enum stored_as(std::int64_t stored, Enum last, Enum if_unknown) {
  return stored >= 0 && stored <= static_cast<std::int64_t>(last) ? static_cast<Enum>(stored) : if_unknown;
}

double resident_share(std::int64_t resident, std::int64_t bytes) {
  return resident < bytes ? static_cast<double>(resident) / static_cast<double>(bytes) : 1;
}

}  // namespace

bool has_allocations(const Stream& stream) { return !stream.blocks(tables::memory_readings().table).empty(); }

std::vector<MemoryReading> read_memory_readings(const Recording& recording, const Stream& stream,
                                                const Window& window) {
  const auto [from, to] = on_clock_of(recording, stream, window);
  std::vector<MemoryReading> readings;
  for_each_long_row<2>(stream, tables::memory_readings(), from, to, [&](Nanos time, const auto& values) {
    MemoryReading& reading = readings.emplace_back(MemoryReading{recording.since_start(stream, time)});
    for (std::size_t space = 0; space < kMemorySpaces; ++space) {
      if (values[space] != kNull) reading.bytes[space] = static_cast<double>(size_of(values[space], 0));
    }
  });
  std::ranges::stable_sort(readings, {}, &MemoryReading::time);
  return readings;
}

AllocationLog::AllocationLog(const Recording& recording, const Stream& stream)
    : stream_(&stream),
      offset_(recording.since_start(stream, 0)),
      reader_(stream, INT64_MAX, INT64_MIN, code_),
      users_lines_(users_lines_of(code_.frames)) {
  for_each_row(stream, tables::profiles(), [&](const Row& row) { profile_ = row.integer("profile").value_or(0); });
  readings_ = read_memory_readings(recording, stream, {});
  if (readings_.empty()) readings_.emplace_back();
}

bool AllocationLog::has_users_lines() const { return std::ranges::any_of(code_.frames, &StackFrame::is_users); }

void AllocationLog::replay(Nanos until, const Visit& visit) const {
  using enum BlockEvent::Kind;
  std::unordered_map<std::int64_t, LiveBlock> live;
  std::size_t allocations = 0;
  Nanos latest = readings_.front().time;
  const Nanos to = until < INT64_MAX / 2 ? until - offset_ : INT64_MAX;
  for_each_long_row<11>(*stream_, tables::block_events(), INT64_MIN, to, [&](Nanos time, const auto& values) {
    const auto [kind, id, resident, bytes, weight, stack, scope, allocator, space, activity, role] = values;
    if (kind < 0 || kind > static_cast<std::int64_t>(kLabelled)) return;
    BlockEvent event{.time = latest = std::max(latest, time + offset_),
                     .block = id,
                     .kind = static_cast<BlockEvent::Kind>(kind),
                     .activity = stored_as(activity, ModelActivity::kScratch, ModelActivity::kNone),
                     .role = stored_as(role, TensorRole::kKvCache, TensorRole::kOther)};
    if (event.kind == kAllocated) {
      event.bytes = size_of(bytes, 0);
      event.weight = size_of(weight, event.bytes);
      event.stack = reader_.stack(stack);
      event.scope = reader_.text(scope);
      event.allocator = stored_as(allocator, Allocator::kFound, Allocator::kMalloc);
      event.space = stored_as(space, MemorySpace::kGpu, MemorySpace::kHost);
      const LiveBlock block{event, allocations, resident_share(size_of(resident, event.bytes), event.bytes)};
      if (!live.emplace(id, block).second) return;
      ++allocations;
      visit(event, block, 0);
      return;
    }
    const auto found = live.find(id);
    if (found == live.end()) return;
    LiveBlock& block = found->second;
    const double before = block.share;
    if (event.kind != kLabelled)
      block.share = event.kind == kFreed ? 0 : resident_share(size_of(resident, 0), block.allocation.bytes);
    visit(event, block, before);
    if (event.kind == kFreed) live.erase(found);
  });
}

}  // namespace laptime::inline store
