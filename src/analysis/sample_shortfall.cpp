#include "analysis/sample_shortfall.h"

#include <algorithm>

#include "recording/rows.h"
#include "recording/tables.h"

namespace laptime {
namespace {

// Bounded, so that no sum of a damaged file's values overflows.
void add_cpu_column(std::optional<Nanos>& sum, const Row& row, std::string_view column) {
  constexpr Nanos kLongest = Nanos{1} << 56;
  if (const auto time = row.integer(column))
    sum = std::min(sum.value_or(0) + std::clamp<Nanos>(*time, 0, kLongest), kLongest);
}

// The only lap of `laptime run` itself is its command. A job has one for each rank.
std::optional<Nanos> cpu_of_commands(const Recording& recording) {
  std::optional<Nanos> sum;
  for (const Stream* owner : recording.owners()) {
    std::optional<Nanos> own;
    for_each_row(*owner, tables::lap_ends(), [&](const Row& row) { add_cpu_column(own, row, "cpu_ns"); });
    if (!own) return std::nullopt;
    sum = std::min(sum.value_or(0) + *own, INT64_MAX / 4);
  }
  return sum;
}

}  // namespace

void SampleShortfall::add_process(const Stream& stream, Nanos from, Nanos to, Nanos sampled) {
  Account* account = nullptr;
  bool is_whole = stream.latest() <= to;
  for_each_row(stream, tables::profiles(), [&](const Row& row) {
    account = &profiles_[row.integer("profile").value_or(0)];
    is_whole &= row.time() >= from;
  });
  if (account == nullptr) return;
  account->sampled += sampled;
  account->has_totals |= !stream.blocks(tables::profile_totals().table).empty();
  if (!is_whole) return;
  ++whole_streams_;
  for_each_row(stream, tables::profile_ends(),
               [&](const Row& row) { add_cpu_column(account->missed_within, row, "unsampled_ns"); });
  for_each_row(stream, tables::profile_totals(), [&](const Row& row) {
    account->is_of_command |= row.flag("of_command");
    add_cpu_column(account->tree_cpu, row, "cpu_ns");
  });
}

std::optional<Nanos> SampleShortfall::total(const Recording& recording) const {
  if (profiles_.empty()) return std::nullopt;
  const auto is_profiled = [](const auto& stream) { return !stream->blocks(tables::profiles().table).empty(); };
  Nanos sum = 0;
  for (const auto& [number, account] : profiles_) {
    std::optional<Nanos> cpu = account.tree_cpu;
    if (account.is_of_command && std::ranges::count_if(recording.streams(), is_profiled) == whole_streams_)
      cpu = cpu_of_commands(recording);
    if (account.has_totals ? !cpu : !account.missed_within) return std::nullopt;
    sum = std::min(sum + std::max(cpu.value_or(0) - account.sampled, account.missed_within.value_or(0)), INT64_MAX / 4);
  }
  return sum;
}

}  // namespace laptime
