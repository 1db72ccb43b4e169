#include "format/clocks.h"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>

#include "format/clock_offset.h"
#include "format/collectives.h"
#include "format/largest_time.h"
#include "format/rows.h"
#include "format/tables.h"

namespace laptime::inline format {
namespace {

std::optional<Nanos> wall_error_of(const Clock& clock) {
  for (const Stream* stream : clock.streams) {
    if (const auto error = stream->writer().wall_error) return clamped(*error);
  }
  return std::nullopt;
}

// Of the host's lowest rank, in its first run.
CollectivesByKind first_meetings(const Clock& clock) {
  std::vector<const Stream*> logs = clock.streams;
  std::erase_if(logs, [](const Stream* stream) { return !stream->writer().rank || !has_process_trace(*stream); });
  std::ranges::sort(logs, {},
                    [](const Stream* log) { return std::pair(log->writer().rank, log->writer().monotonic_anchor); });
  for (const Stream* log : logs) {
    if (log->writer().rank != logs.front()->writer().rank) break;
    if (CollectivesByKind meetings = collectives_in(read_process_trace(*log)); !meetings.empty()) return meetings;
  }
  return {};
}

// Neither rank can have left before the other entered, and they leave at about the same time.
std::vector<OffsetClue> clues_from(const CollectivesByKind& ours, const CollectivesByKind& theirs) {
  std::vector<OffsetClue> clues;
  for (const auto& [kind, here] : ours) {
    const auto there = theirs.find(kind);
    for (std::size_t index = 0; there != theirs.end() && index < std::min(here.size(), there->second.size()); ++index) {
      const Collective& a = here[index];
      const Collective& b = there->second[index];
      clues.push_back({a.start, a.start - b.end, a.end - b.start, a.end - b.end});
    }
  }
  return clues;
}

void refine(Clock& clock, const Clock& by, std::vector<OffsetClue> clues, Clock::Method method) {
  const auto found = find_offset(clues, clock.offset() - by.offset());
  if (!found) return;
  const Nanos correction = clamped(found->offset + by.offset() - clock.by_anchors);
  const bool wall_clock_is_better =
      clock.uncertainty && *clock.uncertainty < found->uncertainty && std::abs(correction) <= found->uncertainty;
  if (wall_clock_is_better) return;
  clock.method = method;
  clock.correction = correction;
  clock.uncertainty = found->uncertainty;
}

}  // namespace

std::string_view Clock::method_name() const {
  constexpr auto kNames = std::to_array<std::string_view>({"reference", "wall clock", "round trips", "collectives"});
  return kNames.at(static_cast<std::size_t>(method));
}

Clocks::Clocks(std::span<const std::unique_ptr<Stream>> streams) {
  std::vector<const Stream*> ordered;
  for (const auto& stream : streams) ordered.push_back(stream.get());
  std::ranges::stable_sort(ordered, {}, [](const Stream* stream) {
    const WriterInfo& writer = stream->writer();
    const bool leads = writer.role == role::kOwner && (writer.process.pid != 0 || !writer.process.host.empty());
    return std::tuple(writer.role.empty(), !leads, writer.rank.value_or(leads ? 0 : INT64_MAX), writer.wall_anchor);
  });
  using Machine = std::tuple<std::string, std::string, std::int64_t>;
  std::map<Machine, const WriterInfo*> anchors;
  std::map<std::pair<Machine, std::optional<std::int64_t>>, std::size_t> known;
  const auto machine_of = [](const WriterInfo& writer) {
    return Machine(writer.process.host, writer.process.boot_id, writer.process.time_namespace);
  };
  for (const Stream* stream : ordered) {
    const WriterInfo*& anchor = anchors.try_emplace(machine_of(stream->writer()), &stream->writer()).first->second;
    if (stream->writer().monotonic_anchor < anchor->monotonic_anchor) anchor = &stream->writer();
  }
  for (const Stream* stream : ordered) {
    const WriterInfo& writer = stream->writer();
    const bool is_nameless = writer.process.host.empty();
    const auto rank = is_nameless && writer.role == role::kImportedTrace ? writer.rank : std::nullopt;
    // What has neither a host nor a rank goes with the first.
    const std::size_t next = is_nameless && !rank ? 0 : clocks_.size();
    const std::size_t index = known.try_emplace({machine_of(writer), rank}, next).first->second;
    if (index == clocks_.size()) {
      const WriterInfo& anchor = *anchors[machine_of(writer)];
      clocks_.push_back({.host = writer.process.host,
                         .rank = rank,
                         .by_anchors = clamped(clamped(anchor.wall_anchor) - anchor.monotonic_anchor)});
    }
    clocks_[index].streams.push_back(stream);
    by_stream_[stream] = index;
  }
  if (clocks_.empty()) return;
  const auto own_error = wall_error_of(clocks_.front());
  for (Clock& clock : clocks_) {
    if (const auto error = wall_error_of(clock); error && own_error) clock.uncertainty = *error + *own_error;
  }
  clocks_.front().method = Clock::Method::kReference;
  clocks_.front().uncertainty = 0;
  if (clocks_.size() == 1) return;
  refine_by_round_trips();
  refine_by_collectives();
}

void Clocks::refine_by_round_trips() {
  std::map<std::string, std::size_t, std::less<>> by_host;
  for (const auto& [stream, index] : by_stream_) by_host[stream->writer().process.host_id()] = index;
  std::map<std::size_t, std::vector<OffsetClue>> clues;
  for (const Stream* stream : clocks_.front().streams) {
    for_each_row(*stream, tables::round_trips(), [&](const Row& row) {
      const auto clock = by_host.find(row.text("place").value_or(""));
      if (clock == by_host.end() || clock->second == 0) return;
      const Nanos earliest = row.time() - clamped(row.integer("their_ns").value_or(0));
      clues[clock->second].push_back({row.time(), earliest, earliest + clamped(row.integer("length_ns").value_or(0))});
    });
  }
  for (auto& [index, list] : clues)
    refine(clocks_[index], clocks_.front(), std::move(list), Clock::Method::kRoundTrips);
}

void Clocks::refine_by_collectives() {
  const CollectivesByKind ours = first_meetings(clocks_.front());
  for (std::size_t index = 1; index < clocks_.size() && !ours.empty(); ++index) {
    Clock& clock = clocks_[index];
    refine(clock, clocks_.front(), clues_from(ours, first_meetings(clock)), Clock::Method::kCollectives);
    for (const Stream* stream : clock.streams) stream->release_pages();
  }
}

std::optional<Nanos> Clocks::uncertainty() const {
  Nanos largest = 0;
  for (const Clock& clock : clocks_) {
    if (!clock.uncertainty) return std::nullopt;
    largest = std::max(largest, *clock.uncertainty);
  }
  return largest;
}

}  // namespace laptime::inline format
