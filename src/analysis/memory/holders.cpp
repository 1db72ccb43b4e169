#include "analysis/memory/holders.h"

#include <algorithm>
#include <numeric>

#include "analysis/memory/memory_profile.h"
#include "base/text.h"
#include "format/growth_ledger.h"
#include "store/allocation_log.h"
#include "store/monitored_stacks.h"
#include "store/profile_reader.h"

namespace laptime::inline analysis::inline memory {
namespace {

// As they were when their sum was highest from `from` on. Later, the kernel frees what a killed process has had.
std::vector<MemoryHolder> grown_lines(const Recording& recording, const Stream& monitor, Nanos from, Nanos to) {
  const MonitoredStacks stacks(recording, monitor, nullptr);
  struct Change {
    std::int64_t process;
    std::pair<TextId, std::int64_t> line;
    std::int64_t bytes;
  };
  std::vector<Change> changes;
  const auto add = [&](const MonitoredStacks::Process& process, StackId line, std::int64_t bytes) {
    const StackFrame& frame = stacks.code().frames[line];
    changes.push_back({process.id, {frame.file, frame.line}, bytes});
  };
  stacks.for_each_memory_change({0, from}, add);
  std::size_t highest = changes.size();
  if (from < to) stacks.for_each_memory_change({from + 1, to}, add);
  double sum = 0;
  for (std::size_t index = highest; index < changes.size(); ++index) {
    sum += static_cast<double>(changes[index].bytes);
    if (sum >= 0) std::tie(sum, highest) = std::pair(0, index + 1);
  }
  GrowthLedger<std::pair<TextId, std::int64_t>> ledger;
  for (const Change& change : std::span(changes).first(highest)) ledger.add(change.process, change.line, change.bytes);

  const Sources sources(recording);
  std::vector<MemoryHolder> holders;
  for (const auto& [line, bytes] : ledger.held()) {
    if (line.second == 0 || bytes <= 0) continue;
    const SourceFile file = source_file(sources, stacks.code().texts[line.first], to);
    holders.push_back(
        {file.name, line.second, std::string(file.line(line.second)), static_cast<double>(bytes), /*is_growth=*/true});
  }
  return holders;
}

}  // namespace

std::vector<MemoryHolder> memory_holders(const Recording& recording, std::span<const Lap> laps, const Lap& lap) {
  constexpr std::size_t kMostHolders = 10;
  constexpr double kLeastShare = 0.02;
  const Window window{recording.since_start(*lap.stream, lap.start), recording.since_start(*lap.stream, lap.end)};
  // One that has ended in order was over before the lap was.
  std::optional<Nanos> profile_began;
  for (const auto& [number, profile] : profile_windows(recording)) {
    if (profile.from <= window.to && profile.to >= window.to - 5 * kSecond) profile_began = profile.from;
  }
  const bool is_cut = std::ranges::any_of(profiled_streams(recording, window), [&](const Stream* stream) {
    return profile_began && has_allocations(*stream) && stream->blocks(tables::profile_ends().table).empty();
  });
  const MemoryProfile profile =
      is_cut ? summarize_memory(recording, {laps}, {std::max(window.from, profile_began.value_or(0)), window.to})
             : MemoryProfile();
  std::vector<MemoryHolder> holders;
  if (const Stream* monitor = recording.monitor_of(*lap.stream)) {
    const Nanos began = profile_began.value_or(0);
    holders = profile.empty() ? grown_lines(recording, *monitor, window.from, window.to)
                              : grown_lines(recording, *monitor, began, began);
  }
  const auto sum = [&] {
    return std::transform_reduce(holders.begin(), holders.end(), 0.0, std::plus(), std::mem_fn(&MemoryHolder::bytes));
  };
  // Some of what is older than the profile may have been freed during it.
  if (const double older = sum(); !profile.empty() && older > profile.peaks[kHost].before) {
    for (MemoryHolder& holder : holders) holder.bytes *= profile.peaks[kHost].before / older;
  }
  for (const MemoryLine& line : profile.lines) {
    const SourceFile& file = profile.files.at(line.code.file);
    holders.push_back(
        {file.name, line.code.line.value_or(0), std::string(file.line(line.code.line)), line.held[kHost].peak});
  }
  const double least = std::max(kLeastShare * sum(), 1.0);
  std::erase_if(holders, [&](const MemoryHolder& holder) { return holder.bytes < least; });
  std::ranges::stable_sort(holders, std::greater(), &MemoryHolder::bytes);
  holders.resize(std::min(holders.size(), kMostHolders));
  return holders;
}

}  // namespace laptime::inline analysis::inline memory
