#include "bin/closing_line.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "base/text.h"
#include "report/job_text.h"
#include "report/laps_view.h"
#include "report/stacks_view.h"

namespace laptime::inline bin {
namespace {

Measures measures_of(const Recorder::Ended& ended) {
  Measures measures;
  measures.set(Measure::kWall, to_seconds(ended.wall));
  measures.set(Measure::kCpu, to_seconds(ended.cpu));
  measures.set(Measure::kPeakMemory, ended.peak.bytes, ended.peak.is_estimate);
  return measures;
}

void say_summary(const std::string& path) {
  try {
    const Recording recording(path);
    const Summary summary = summarize(recording, LapSelection::kOutline);
    // A fault has had its one message.
    if (summary.lost.contains("write_failures")) return;
    if (summary.death && summary.death->worth_telling()) say(describe_death(summary));
    if (const auto hang = describe_last_hang(recording, summary)) say(*hang);
    for (const std::string& alert : job_alerts(summary)) say(alert);
    const std::string job = describe_job(summary);
    say(fmt::format("{}{}{}; see `laptime report {}`", job, job.empty() ? "" : ", ", describe_cost(summary.total),
                    shell_quoted(path)));
  } catch (const std::exception& error) {
    say(error.what());
  }
}

// In a child, so that no kill or crash there changes the exit code. False if it did not get through.
bool say_summary_apart(const std::string& path, int signals) {
  std::array<int, 2> ends{-1, -1};
  if (pipe(ends.data()) != 0) return false;
  const FileDescriptor done(ends[0]);
  FileDescriptor childs_end(ends[1]);
  // A child that is not waited for adds nothing to the usage that `time` shows for the command.
  std::signal(SIGCHLD, SIG_IGN);
  const pid_t child = fork();
  if (child == 0) {
    // If memory runs out, the kernel takes this process first.
    write_all(FileDescriptor::open("/proc/self/oom_score_adj", O_WRONLY).get(), "1000");
    say_summary(path);
    write_all(childs_end.get(), "y");
    _exit(0);
  }
  childs_end = FileDescriptor();
  if (child < 0) return false;
  std::array<pollfd, 2> sources{{{.fd = done.get(), .events = POLLIN}, {.fd = signals, .events = POLLIN}}};
  while (poll(sources.data(), sources.size(), -1) < 0 && errno == EINTR) {
  }
  if (sources[0].revents == 0) kill(child, SIGKILL);
  waitpid(child, nullptr, 0);  // until it is gone
  char answer = 0;
  return read(done.get(), &answer, 1) == 1;
}

}  // namespace

void say(const std::string& message) { write_all(STDERR_FILENO, fmt::format("laptime: {}\n", printable(message))); }

void say_closing_line(const std::optional<RankIdentity>& identity, const std::optional<Recorder::Ended>& ended,
                      const std::string& path, int signals) {
  // The recorder has told of a folder that was deleted.
  if (!path_exists(path)) return;
  // A job's other ranks may still be running, and reading all their files would keep its nodes waiting.
  if ((!identity && say_summary_apart(path, signals)) || !ended) return;
  const std::string cost = describe_cost(measures_of(*ended));
  if (identity) {
    say(fmt::format("{}: {}; see `laptime report {}` for the whole job", identity->rank ? "rank 0" : "this node", cost,
                    shell_quoted(path)));
  } else {
    say(fmt::format("{}; see `laptime report {}`", cost, shell_quoted(path)));
  }
}

}  // namespace laptime::inline bin
