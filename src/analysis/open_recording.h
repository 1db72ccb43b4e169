// A recording with all that is worked out from it.
#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "analysis/advice/job_facts.h"
#include "analysis/profile/call_summary.h"
#include "analysis/stacks/lines.h"
#include "store/trace_store.h"

namespace laptime::inline analysis {

struct EarlierResults;

class OpenRecording {
 public:
  // Finds the ceilings that were measured on a host.
  using RoofSource = MeasuredRoofs (*)(std::string_view host);

  OpenRecording(const std::string& path, RoofSource roof_source)
      : recording(path), summary(summarize(recording)), roof_source_(roof_source) {}
  // `prepare` changes the recording in memory, before anything is worked out from it.
  OpenRecording(const std::string& path, RoofSource roof_source,
                const std::function<const Recording&(Recording&)>& prepare)
      : recording(path), summary(summarize(prepare(recording))), roof_source_(roof_source) {}

  // Each is worked out when it is first asked for, by any thread.
  const CallLog& call_log() const;
  const CallSummary& all_calls() const;
  const ProfileSummary& model() const;
  const MemoryProfile& memory() const;
  const JobFacts& job() const;
  const MonitoredLines& monitored() const;

  // As `summarize_profile`.
  ProfileSummary model_in(const Window& window) const;
  MemoryProfile memory_in(const Window& window) const;
  TraceStore store() const;
  // Of the recording's host.
  MeasuredRoofs roofs() const { return roof_source_(summary.header.host); }

  Recording recording;
  Summary summary;

 private:
  friend class GrowingRecording;
  OpenRecording(const std::string& path, RoofSource roof_source, RecordingIndex& index,
                std::shared_ptr<EarlierResults> earlier);

  RoofSource roof_source_;
  std::shared_ptr<EarlierResults> earlier_;  // null unless it is of a growing recording
  mutable std::once_flag log_read_;
  mutable std::once_flag calls_summed_;
  mutable std::once_flag model_summed_;
  mutable std::once_flag memory_summed_;
  mutable std::once_flag job_examined_;
  mutable std::once_flag stacks_summed_;
  mutable MonitoredLines monitored_;
  mutable ProfileSummary model_;
  mutable MemoryProfile memory_;
  mutable JobFacts job_;
  mutable std::optional<CallLog> log_;
  mutable CallSummary calls_;
};

// Opens a recording again and again while it grows, and works out only what is new.
//
// Its files are only appended to, so each is scanned from where its last scan ended. Finished profiles, traces and the
// findings of finished laps are memoised under the versions of the files that they came from. It keeps no file mapped,
// since those pages would count as the measured program's memory.
class GrowingRecording {
 public:
  GrowingRecording(std::string path, OpenRecording::RoofSource roof_source);

  // The same as one that is opened afresh, and later calls leave it as it is.
  std::unique_ptr<OpenRecording> open();

 private:
  std::string path_;
  OpenRecording::RoofSource roof_source_;
  std::mutex mutex_;
  RecordingIndex index_;
  std::shared_ptr<EarlierResults> earlier_;
};

}  // namespace laptime::inline analysis
