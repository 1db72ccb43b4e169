#pragma once

#include <mutex>

#include "advice/job_facts.h"
#include "analysis/frames.h"
#include "bindings/bindings.h"
#include "views/charts.h"
#include "views/footer.h"
#include "views/report_text.h"

namespace laptime {

class OpenRecording {
 public:
  explicit OpenRecording(const std::string& path) : recording(path), summary(summarize(recording)) {}

  // Each is worked out when it is first asked for, by any thread.
  const CallLog& call_log() const;
  const CallSummary& all_calls() const;
  const ModelSummary& model() const;
  const JobFacts& job() const;

  Recording recording;
  Summary summary;

 private:
  mutable std::once_flag log_read_;
  mutable std::once_flag calls_summed_;
  mutable std::once_flag model_summed_;
  mutable std::once_flag job_examined_;
  mutable ModelSummary model_;
  mutable JobFacts job_;
  mutable std::optional<CallLog> log_;
  mutable CallSummary calls_;
};

using Stretch = std::optional<std::pair<Nanos, Nanos>>;

inline Window window_of(const Stretch& stretch) { return stretch ? Window{stretch->first, stretch->second} : Window{}; }

nb::list to_texts(const std::vector<std::string>& texts);
// Numbers become NumPy arrays, and labels a list of texts with an array of indices.
nb::dict to_columns(Frame frame);
nb::dict to_dict(const ReportText& text);
nb::list to_sections(const std::vector<Section>& sections);
std::vector<std::string> paths_of(const nb::list& files);
std::optional<std::string> path_if_any(nb::handle path);
// As Jupyter's display takes it.
nb::dict to_bundle(const Twin& twin);

}  // namespace laptime
