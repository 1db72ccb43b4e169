#include "run/words.h"

#include <fmt/format.h>
#include <unistd.h>

#include "base/text.h"
#include "views/job_text.h"
#include "views/report_text.h"

namespace laptime {

void say(const std::string& message) { write_all(STDERR_FILENO, fmt::format("laptime: {}\n", printable(message))); }

void say_own_part(const Seat& seat, const Recorder::Ended& ended, const std::string& path) {
  Measures measures;
  measures.set(Measure::kWall, to_seconds(ended.wall));
  measures.set(Measure::kCpu, to_seconds(ended.cpu));
  measures.set(Measure::kPeakMemory, ended.peak.bytes, ended.peak.is_estimate);
  say(fmt::format("{}: {}; see `laptime report {}` for the whole job", seat.rank ? "rank 0" : "this node",
                  describe_cost(measures), shell_quoted(path)));
}

void say_summary(const std::string& path) {
  try {
    const Recording recording(path);
    const Summary summary = summarize(recording);
    // A fault has had its one message.
    if (summary.lost.contains("write_failures")) return;
    if (summary.death && summary.death->worth_telling()) say(describe_death(summary));
    for (const std::string& alert : job_alerts(summary)) say(alert);
    const std::string job = describe_job(summary);
    say(fmt::format("{}{}{}; see `laptime report {}`", job, job.empty() ? "" : ", ", describe_cost(summary.total),
                    shell_quoted(path)));
  } catch (const std::exception& error) {
    say(error.what());
  }
}

}  // namespace laptime
