#include "analysis/memory/peak_search.h"

#include <algorithm>
#include <cmath>

namespace laptime::inline analysis::inline memory {
namespace {

// Cuts one space of one process at its polls.
class StretchCutter {
 public:
  void add(const LiveBlock& block, double share_before, std::int64_t events) {
    sum_.add(block, static_cast<double>(block.allocation.weight), block.share - share_before);
    if (const double score = sum_.lower_bound(); score > open_.score) {
      open_.score = score;
      open_.events = events;
    }
    highest_ = std::max(highest_, sum_.bytes);
  }

  // `bytes` is what the process has now or, with `is_highest`, the most since the last poll.
  PollStretch cut(Nanos time, std::optional<double> bytes, bool is_highest, std::int64_t events) {
    const double rest = bytes ? *bytes - (is_highest ? highest_ : sum_.bytes) : rest_;
    PollStretch ended = std::exchange(open_, {.from = time, .events = events, .score = sum_.lower_bound()});
    ended.to = time;
    ended.floor = std::max(bytes.value_or(0), ended.score + std::min(rest, rest_));
    ended.ceiling = std::exchange(highest_, sum_.bytes) + (is_highest ? rest : std::max(rest, rest_));
    rest_ = rest;
    return ended;
  }

 private:
  SampledSum sum_;
  PollStretch open_;
  double highest_ = 0;
  double rest_ = 0;
};

}  // namespace

void SampledSum::add(const LiveBlock& block, double full_bytes, double change_of_share) {
  bytes += full_bytes * change_of_share;
  variance += full_bytes * std::max(full_bytes - static_cast<double>(block.allocation.bytes), 0.0) * change_of_share;
}

double SampledSum::lower_bound() const { return bytes - std::sqrt(std::max(variance, 0.0)); }

PollStretches poll_stretches(const AllocationLog& log, const Window& window, double shared_bytes) {
  PollStretches stretches;
  std::array<StretchCutter, kMemorySpaces> cutters;
  std::int64_t events = 0;
  bool has_begun = false;
  const auto cut = [&](const MemoryReading& reading) {
    for (std::size_t space = 0; space < kMemorySpaces; ++space) {
      const bool is_gpu = space == static_cast<std::size_t>(MemorySpace::kGpu);
      PollStretch stretch = cutters[space].cut(reading.time, reading.bytes[space], is_gpu, events);
      if (!is_gpu) stretch.ceiling -= shared_bytes;
      if (has_begun) stretches[space].push_back(stretch);
    }
  };
  // The window's start is a cut too.
  const Nanos start = std::max(window.from, log.readings().front().time);
  auto next = log.readings().begin();
  const auto cut_before = [&](Nanos time) {
    for (; next != log.readings().end() && next->time <= start && next->time < time; ++next) cut(*next);
    if (!has_begun && start < time) cut({start});
    has_begun |= start < time;
    for (; next != log.readings().end() && next->time < time; ++next) cut(*next);
  };
  Nanos last = start;
  log.replay(window.to, [&](const BlockEvent& event, const LiveBlock& block, double share_before) {
    cut_before(last = event.time);
    cutters[block.space()].add(block, share_before, ++events);
  });
  const Nanos end = std::max(start, std::min(window.to, std::max(last, log.readings().back().time)));
  cut_before(end + 1);
  cut({end + 1});
  return stretches;
}

std::vector<JointStretch> join_stretches(std::span<const std::vector<PollStretch>*> processes) {
  std::vector<JointStretch> changes;
  for (const std::vector<PollStretch>* stretches : processes) {
    for (const PollStretch& one : *stretches) {
      changes.push_back({one.from, one.score, one.ceiling});
      changes.push_back({one.to, -one.score, -one.ceiling});
    }
  }
  std::ranges::stable_sort(changes, {}, &JointStretch::time);
  std::vector<JointStretch> joint;
  for (JointStretch sum; const JointStretch& change : changes) {
    sum = {change.time, sum.score + change.score, sum.ceiling + change.ceiling};
    if (joint.empty() || joint.back().time != sum.time) joint.emplace_back();
    joint.back() = sum;
  }
  if (joint.size() > 1) joint.pop_back();
  return joint;
}

const JointStretch& peak_among(std::span<const JointStretch> stretches, double measured_bytes) {
  constexpr double kNear = 0.95;
  const double highest = std::ranges::max(stretches, {}, &JointStretch::ceiling).ceiling;
  const double least = kNear * std::min(highest, measured_bytes);
  return *std::ranges::max_element(stretches, {},
                                   [&](const JointStretch& one) { return std::pair(one.ceiling >= least, one.score); });
}

}  // namespace laptime::inline analysis::inline memory
