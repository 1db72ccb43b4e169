// Each process is read three times: for its tensors' roles, for the moments that matter, and to take its state at
// those.
#include "analysis/memory/memory_profile.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>
#include <set>

#include "analysis/memory/peak_search.h"
#include "analysis/memory/process_memory.h"
#include "store/profile_reader.h"

namespace laptime::inline analysis::inline memory {
namespace {

constexpr Nanos kTimelineSteps = 120;

struct ProcessPart {
  const Stream* stream = nullptr;
  PollStretches stretches;
  double first_bytes = 0;
  Window life;
  std::int64_t profile = 0;
  bool has_users_lines = false;
  bool is_main = false;
  bool lasts = false;  // to the end of its profile
};

std::vector<ProcessPart> survey(const Recording& recording, const Window& window) {
  std::vector<ProcessPart> parts;
  std::set<std::int64_t> begun;
  for (const Stream* stream : profiled_streams(recording, window)) {
    if (!has_allocations(*stream)) continue;
    const AllocationLog log(recording, *stream);
    const Window life{log.readings().front().time, log.readings().back().time};
    if (!window.overlaps(life.from, life.to)) continue;
    const double first = log.readings().front().bytes[kHost].value_or(0);
    const double shared = begun.insert(log.profile()).second ? 0 : first;
    parts.push_back({.stream = stream,
                     .stretches = poll_stretches(log, window, shared),
                     .first_bytes = first,
                     .life = life,
                     .profile = log.profile(),
                     .has_users_lines = log.has_users_lines()});
    stream->release_pages();
  }
  // The main process is the oldest that has run the user's code, since a launcher may be Python too.
  std::map<std::int64_t, ProcessPart*> mains;
  for (ProcessPart& part : parts) {
    ProcessPart*& main = mains[part.profile];
    if (main == nullptr || (part.has_users_lines && !main->has_users_lines)) main = &part;
  }
  for (ProcessPart& part : parts) {
    const ProcessPart& main = *mains.at(part.profile);
    part.is_main = &part == &main;
    part.lasts = part.stream->writer().rank || part.life.to >= std::min(main.life.to, window.to);
  }
  return parts;
}

// The moments that each process is asked about.
struct Moments {
  std::array<std::optional<Nanos>, kMemorySpaces> peak;
  std::array<std::vector<std::optional<Nanos>>, kMemorySpaces> steps;
};

void choose_steps(std::span<const JointStretch> joint, const Window& time, MemoryPeak& peak,
                  std::vector<std::optional<Nanos>>& moments) {
  auto first = joint.begin();
  for (Nanos step = 1; step <= kTimelineSteps; ++step) {
    const auto end = time.from + static_cast<Nanos>(static_cast<double>(time.to - time.from) *
                                                    static_cast<double>(step) / kTimelineSteps);
    const auto last = std::find_if(std::next(first), joint.end(), [&](const auto& one) { return one.time >= end; });
    const JointStretch& highest = *std::ranges::max_element(first, last, {}, &JointStretch::score);
    moments.emplace_back(highest.time);
    peak.timeline.push_back(std::clamp(highest.ceiling, 0.0, peak.bytes));
    first = std::prev(last);
  }
}

std::optional<std::int64_t> events_at(const std::vector<PollStretch>& stretches, std::optional<Nanos> time) {
  if (!time) return std::nullopt;
  const auto found = std::ranges::upper_bound(stretches, *time, {}, &PollStretch::to);
  return found != stretches.end() && found->from <= *time ? std::optional(found->events) : std::nullopt;
}

ProcessQuestions questions_for(const ProcessPart& part, const Moments& moments, const Window& window) {
  ProcessQuestions questions{.window = window, .is_main = part.is_main, .retains = part.lasts};
  for (std::size_t space = 0; space < kMemorySpaces; ++space) {
    if (const auto events = events_at(part.stretches[space], moments.peak[space]))
      questions.snapshots.push_back({*events, space, std::nullopt});
    for (std::size_t step = 0; step < moments.steps[space].size(); ++step) {
      if (const auto events = events_at(part.stretches[space], moments.steps[space][step]))
        questions.snapshots.push_back({*events, space, step});
    }
  }
  std::ranges::stable_sort(questions.snapshots, {}, &SnapshotRequest::events);
  return questions;
}

// The samples may overshoot a little, and a page that was given back may still count.
void reconcile(MemoryProfile& profile, std::size_t space, double held_before) {
  MemoryPeak& peak = profile.peaks[space];
  double sampled = 0;
  for (NodeId root = 0; root < kThreadGroups; ++root) sampled += static_cast<double>(peak.stacks.nodes()[root].total);
  const double scale = sampled > peak.bytes ? peak.bytes / sampled : 1;
  double on_lines = 0;
  for (MemoryLine& line : profile.lines) on_lines += line.held[space].peak = std::floor(line.held[space].peak * scale);
  for (MemoryLine& line : profile.lines) {
    LineBytes& held = line.held[space];
    // Processes that hold it at once show only in the timeline.
    const double together = held.timeline.empty() ? 0 : std::ranges::max(held.timeline);
    held.highest = std::round(std::min(std::max({held.highest, held.peak, together}), peak.bytes));
  }
  peak.before = std::floor(std::clamp(peak.bytes - sampled, 0.0, std::max(held_before, 0.0)));
  peak.unattributed = std::max(peak.bytes - peak.before - on_lines, 0.0);
  const double of_model = std::accumulate(peak.parts.begin() + 1, peak.parts.end(), 0.0);
  double rest = peak.bytes;
  for (double& part : std::span(peak.parts).subspan(1))
    rest -= part = std::floor(std::max(part, 0.0) * (of_model > peak.bytes ? peak.bytes / of_model : 1));
  peak.parts[0] = std::max(rest, 0.0);
  for (std::size_t role = 1; role < kTensorRoles; ++role)
    peak.highest_parts[role] = std::max(std::round(peak.highest_parts[role]), peak.parts[role]);
}

void find_sources(MemoryProfile& profile, const Sources& sources, const Window& window) {
  for (const CallFrame& frame : profile.frames.frames()) {
    if (frame.is_users && !profile.files.contains(frame.file))
      profile.files[frame.file] = source_file(sources, frame.file, window.to);
  }
}

}  // namespace

MemoryProfile summarize_memory(const Recording& recording, const MeasuredLaps& laps, const Window& window) {
  MemoryProfile profile;
  const std::vector<ProcessPart> parts = survey(recording, window);
  if (parts.empty()) return profile;
  profile.time = {window.clamp(std::ranges::min(parts, {}, [](const auto& part) { return part.life.from; }).life.from),
                  window.clamp(std::ranges::max(parts, {}, [](const auto& part) { return part.life.to; }).life.to)};
  Moments moments;
  std::array<double, kMemorySpaces> held_before{};
  for (std::size_t space = 0; space < kMemorySpaces; ++space) {
    std::vector<const std::vector<PollStretch>*> stretches;
    double polled = 0;
    for (const ProcessPart& part : parts) {
      stretches.push_back(&part.stretches[space]);
      for (const PollStretch& stretch : part.stretches[space]) polled = std::max(polled, stretch.floor);
    }
    const std::vector<JointStretch> joint = join_stretches(stretches);
    MemoryPeak& peak = profile.peaks[space];
    if (joint.empty()) continue;
    const double highest = std::ranges::max(joint, {}, &JointStretch::ceiling).ceiling;
    const double score = std::ranges::max(joint, {}, &JointStretch::score).score;
    peak.bytes = std::round(space == kHost ? measured_peak(recording, laps, window, std::max(polled, score), highest)
                                           : std::max(highest, 0.0));
    peak.is_known = space == kHost || peak.bytes > 0;
    if (!peak.is_known) continue;
    const JointStretch& moment = peak_among(joint, peak.bytes);
    moments.peak[space] = peak.time = moment.time;
    choose_steps(joint, profile.time, peak, moments.steps[space]);
    // A GPU's total is exact, so all that has no sample there is older than the profile.
    if (space == kGpu) held_before[space] = peak.bytes;
    for (const ProcessPart& part : parts) {
      if (space == kHost && part.is_main && part.life.from <= moment.time) held_before[space] = part.first_bytes;
    }
  }
  const Sources sources(recording);
  MemoryTally tally(profile, kTimelineSteps);
  for (const ProcessPart& part : parts) {
    tally.add_process(AllocationLog(recording, *part.stream), sources, questions_for(part, moments, window));
    part.stream->release_pages();
  }
  tally.finish();
  for (std::size_t space = 0; space < kMemorySpaces; ++space) reconcile(profile, space, held_before[space]);
  find_sources(profile, sources, window);
  std::erase_if(profile.lines, [](const MemoryLine& line) {
    return std::ranges::all_of(line.held,
                               [](const LineBytes& held) { return held.peak + held.retained + held.allocated < 1; });
  });
  std::ranges::stable_sort(profile.lines, std::greater(), [](const MemoryLine& line) {
    return std::pair(line.held[kHost].peak + line.held[kGpu].peak, line.held[kHost].allocated);
  });
  return profile;
}

}  // namespace laptime::inline analysis::inline memory
