#include "bin/attach.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/wait.h>

#include <csignal>

#include "base/proc_stat.h"
#include "bin/closing_line.h"
#include "bin/supervisor.h"
#include "bin/write_signals.h"
#include "collect/sensors/ending.h"
#include "format/tables.h"

namespace laptime::inline bin {
namespace {

volatile std::sig_atomic_t is_told_to_stop = 0;

bool has_ended(pid_t pid, std::int64_t start_ticks) {
  const auto stat = read_stat(SystemRoot(), pid);
  return !stat || stat->ended() || stat->start_ticks != start_ticks;
}

}  // namespace

void record_running(SessionOptions options, const std::string& command_line, std::optional<Nanos> duration) {
  constexpr std::int64_t kLap = 1;
  for (const WriteSignal& signal : kWriteSignals) std::signal(signal.number, SIG_IGN);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, [](int) { is_told_to_stop = 1; });
  fill_closed_streams();
  const pid_t pid = options.attached;
  const std::int64_t start_ticks = read_stat(SystemRoot(), pid).value_or(ProcStat()).start_ticks;
  const Ending ending(SystemRoot(), pid);
  options.only_reaps = true;
  Session::Messages messages;
  const auto say_all = [&] { std::ranges::for_each(std::exchange(messages, {}), say); };
  Session session(options, messages);
  session.wait_for_monitor();
  const Nanos began = monotonic_now();
  session.writer().add_row(tables::lap_begins(), began,
                           {kLap, std::nullopt, pid, true, lap_kind::kCommand, options.title, command_line});
  session.flush();
  say(fmt::format("recording process {} to {}{}", pid, session.path(),
                  duration ? "" : " until it ends; Ctrl-C stops only the recording"));

  const Nanos deadline = began + duration.value_or(INT64_MAX / 2);
  while (is_told_to_stop == 0 && monotonic_now() < deadline && !has_ended(pid, start_ticks)) {
    pollfd end{.fd = ending.descriptor(), .events = POLLIN};
    const timespec pause = to_timespec(std::clamp<Nanos>(deadline - monotonic_now(), 0, 2 * kDefaultInterval));
    ppoll(&end, 1, &pause, nullptr);
    session.check_monitor();
    say_all();
  }

  const Nanos now = monotonic_now();
  std::optional<std::string_view> status = lap_status::kOk;
  if (has_ended(pid, start_ticks)) {
    // Before Linux 6.15, only its parent may learn how.
    const std::optional<int> known = ending.status();
    status = known ? std::optional(lap_status_of(*known)) : std::nullopt;
    if (known) write_exit(session.writer(), *known);
  }
  session.writer().add_row(tables::monitored_lap_ends(), now, {kLap, status, now - began, true});
  session.close();
  say_all();
  say_closing_line(std::nullopt, std::nullopt, session.path(), -1);
}

}  // namespace laptime::inline bin
