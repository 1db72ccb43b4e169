#include "analysis/open_recording.h"

#include <algorithm>
#include <map>
#include <utility>

#include "store/profile_reader.h"

namespace laptime::inline analysis {

struct EarlierResults {
  // Of the first processes in a window, as far as they had ended.
  struct Profiles {
    std::vector<std::string> versions;
    ProfileTally tally;
  };

  std::mutex mutex;
  std::map<std::pair<Nanos, Nanos>, Profiles> profiles;
  CallTally calls;
  EarlierFindings findings;
};

OpenRecording::OpenRecording(const std::string& path, RoofSource roof_source, RecordingIndex& index,
                             std::shared_ptr<EarlierResults> earlier)
    : recording(path, index), summary(summarize(recording)), roof_source_(roof_source), earlier_(std::move(earlier)) {}

const CallLog& OpenRecording::call_log() const {
  std::call_once(log_read_, [this] { log_.emplace(recording); });
  return *log_;  // NOLINT(bugprone-unchecked-optional-access)
}

const CallSummary& OpenRecording::all_calls() const {
  std::call_once(calls_summed_, [this] {
    const auto lock = earlier_ ? std::unique_lock(earlier_->mutex) : std::unique_lock<std::mutex>();
    // It is out of the memo while it changes, in case that throws.
    CallTally tally = earlier_ ? std::exchange(earlier_->calls, {}) : CallTally();
    calls_ = tally.summarize(call_log());
    if (earlier_) earlier_->calls = std::move(tally);
  });
  return calls_;
}

const ProfileSummary& OpenRecording::model() const {
  std::call_once(model_summed_, [this] { model_ = model_in({}); });
  return model_;
}

ProfileSummary OpenRecording::model_in(const Window& window) const {
  constexpr std::size_t kMostWindows = 16;
  if (!earlier_) return summarize_profile(recording, window);
  const std::vector<const Stream*> streams = profiled_streams(recording, window);
  const std::scoped_lock lock(earlier_->mutex);
  auto& all = earlier_->profiles;
  // That of the whole recording is the first, and stays.
  if (all.size() > kMostWindows) all.erase(std::next(all.begin()), all.end());
  // It is out of the memo while it changes, in case that throws.
  const auto kept = all.extract({window.from, window.to});
  const auto version_of = [this](const Stream* stream) { return recording.version_of(*stream); };
  const bool holds = kept && std::ranges::mismatch(kept.mapped().versions, streams, {}, {}, version_of).in1 ==
                                 kept.mapped().versions.end();
  EarlierResults::Profiles ended =
      holds ? std::move(kept.mapped()) : EarlierResults::Profiles{{}, ProfileTally(window)};
  auto next = streams.begin() + std::ssize(ended.versions);
  for (; next != streams.end() && !recording.is_live(**next); ++next) {
    ended.tally.add_process(recording, **next);
    ended.versions.push_back(version_of(*next));
  }
  ProfileTally tally = ended.tally;
  all.emplace(std::pair(window.from, window.to), std::move(ended));
  for (; next != streams.end(); ++next) tally.add_process(recording, **next);
  return std::move(tally).finish(recording);
}

const MemoryProfile& OpenRecording::memory() const {
  std::call_once(memory_summed_, [this] { memory_ = memory_in({}); });
  return memory_;
}

MemoryProfile OpenRecording::memory_in(const Window& window) const {
  return summarize_memory(recording, {summary.laps, summary.total[Measure::kPeakMemory]}, window);
}

const JobFacts& OpenRecording::job() const {
  std::call_once(job_examined_, [this] {
    const ProfileSummary& whole = model();
    const auto lock = earlier_ ? std::unique_lock(earlier_->mutex) : std::unique_lock<std::mutex>();
    job_ = examine_job(recording, summary, whole, roofs(), earlier_ ? &earlier_->findings : nullptr);
  });
  return job_;
}

const MonitoredLines& OpenRecording::monitored() const {
  std::call_once(stacks_summed_, [this] { monitored_ = summarize_monitored(recording); });
  return monitored_;
}

TraceStore OpenRecording::store() const {
  return {&recording, summary.header.title, summary.laps, &summary.job, summary.gpus, &call_log()};
}

GrowingRecording::GrowingRecording(std::string path, OpenRecording::RoofSource roof_source)
    : path_(std::move(path)), roof_source_(roof_source), earlier_(std::make_shared<EarlierResults>()) {}

std::unique_ptr<OpenRecording> GrowingRecording::open() {
  const std::scoped_lock lock(mutex_);
  return std::unique_ptr<OpenRecording>(new OpenRecording(path_, roof_source_, index_, earlier_));
}

}  // namespace laptime::inline analysis
