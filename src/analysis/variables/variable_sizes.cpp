#include "analysis/variables/variable_sizes.h"

#include <algorithm>
#include <functional>

namespace laptime::inline analysis::inline variables {
namespace {

// Any two objects share a few constants.
constexpr std::int64_t kLeastSharedBytes = 4096;
constexpr std::size_t kMostSharers = 16;

void add_sharers(const Census& census, std::vector<VariableSize>& variables) {
  std::vector<std::map<std::uint32_t, std::int64_t>> sharers(variables.size());
  for (const Holding& holding : census.holdings) {
    const std::size_t named = std::min(holding.holders.size(), kMostSharers + 1);
    for (const std::uint32_t holder : holding.holders) {
      for (std::size_t other = 0; other < named; ++other) {
        if (holding.holders[other] != holder) sharers[holder][holding.holders[other]] += holding.bytes.all();
      }
    }
  }
  for (std::size_t holder = 0; holder < variables.size(); ++holder) {
    auto& shared = variables[holder].shared;
    for (const auto& [other, bytes] : sharers[holder]) {
      if (bytes >= kLeastSharedBytes) shared.emplace_back(&census.holders[other], bytes);
    }
    std::ranges::stable_sort(shared, std::greater(), [](const auto& entry) { return entry.second; });
    shared.resize(std::min(shared.size(), kMostSharers));
  }
}

void add_pinned(const Census& census, std::vector<VariableSize>& variables) {
  std::vector<std::int64_t> buffer_bytes(variables.size());
  for (const Holding& holding : census.holdings) {
    for (const std::uint32_t holder : holding.holders) buffer_bytes[holder] += holding.group ? holding.bytes.all() : 0;
  }
  const auto shows_little = [&](std::uint32_t holder) {
    return census.holders[holder].viewed_bytes < buffer_bytes[holder] / 4;
  };
  for (const Holding& holding : census.holdings) {
    if (!holding.group || !std::ranges::all_of(holding.holders, shows_little)) continue;
    for (const std::uint32_t holder : holding.holders) variables[holder].pinned_bytes += holding.bytes.resident;
  }
}

std::vector<LibrarySize> size_libraries(const Census& census) {
  std::vector<DeviceBytes> groups(census.groups.size());
  for (const Holding& holding : census.holdings) {
    if (holding.group) groups[*holding.group].add(holding);
  }
  std::vector<LibrarySize> libraries;
  for (std::size_t group = 0; group < groups.size(); ++group) {
    groups[group].devices[std::string(kHostDevice)].resident += census.groups[group].object_bytes;
    for (const auto& [device, bytes] : groups[group].devices) {
      if (bytes.all() > 0) libraries.push_back({&census.groups[group], device, bytes});
    }
  }
  std::ranges::stable_sort(libraries, std::greater(), [](const LibrarySize& size) { return size.bytes.resident; });
  return libraries;
}

}  // namespace

HeldBytes DeviceBytes::host() const {
  const auto found = devices.find(std::string(kHostDevice));
  return found == devices.end() ? HeldBytes() : found->second;
}

std::int64_t DeviceBytes::on_gpus() const {
  std::int64_t sum = 0;
  for (const auto& [device, bytes] : devices) sum += device == kHostDevice ? 0 : bytes.resident;
  return sum;
}

VariableSizes size_variables(const Census& census) {
  VariableSizes sizes{.libraries = size_libraries(census)};
  for (const Holder& holder : census.holders) sizes.variables.push_back({&holder});
  for (const Holding& holding : census.holdings) {
    sizes.total.add(holding);
    for (const std::uint32_t holder : holding.holders) sizes.variables[holder].held.add(holding);
    if (holding.holders.size() == 1) sizes.variables[holding.holders.front()].alone.add(holding);
    const auto has = [&](Holder::Kind kind) {
      return std::ranges::any_of(holding.holders, [&](std::uint32_t one) { return census.holders[one].kind == kind; });
    };
    if (!has(Holder::Kind::kVariable))
      (has(Holder::Kind::kTraceback) ? sizes.only_traceback : sizes.only_outputs).add(holding);
    else if (has(Holder::Kind::kOutput))
      sizes.outputs_and_variables.add(holding);
  }
  add_sharers(census, sizes.variables);
  add_pinned(census, sizes.variables);
  std::erase_if(sizes.variables, [](const VariableSize& size) {
    return size.holder->kind != Holder::Kind::kVariable && size.held.devices.empty();
  });
  std::ranges::stable_sort(sizes.variables, std::greater(), [](const VariableSize& size) {
    return std::pair(size.held.resident(), size.held.host().all());
  });
  return sizes;
}

}  // namespace laptime::inline analysis::inline variables
