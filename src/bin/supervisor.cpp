#include "bin/supervisor.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "base/text.h"
#include "bin/closing_line.h"
#include "bin/signal_relay.h"
#include "bin/write_signals.h"
#include "collect/counters/gpu_control.h"
#include "collect/ipc/memory_loans.h"
#include "collect/session/recorder.h"
#include "format/tables.h"

namespace laptime::inline bin {
namespace {

struct Exit {
  int status = 0;
  bool had_children = false;
  std::int64_t peak_bytes = 0;
};

using IgnoredSignals = std::vector<int>;

// laptime's own writes may fail, but must not kill it. Returns those that were ignored before Python started.
IgnoredSignals ignore_write_signals() {
  IgnoredSignals before;
  for (const auto& [number, was_ignored] : kWriteSignals) {
    if (environment(was_ignored)) before.push_back(number);
    unsetenv(was_ignored);
    std::signal(number, SIG_IGN);
  }
  return before;
}

[[noreturn]] void become(std::vector<std::string>& command, const IgnoredSignals& ignored) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& argument : command) arguments.push_back(argument.data());
  arguments.push_back(nullptr);
  for (const WriteSignal& signal : kWriteSignals)
    std::signal(signal.number, std::ranges::count(ignored, signal.number) > 0 ? SIG_IGN : SIG_DFL);
  execvp(arguments.front(), arguments.data());
  const int error = errno;
  say(fmt::format("cannot run {} ({}); check the program and its #! line", command.front(), describe_errno(error)));
  _exit(error == ENOENT ? 127 : 126);
}

void say_messages() {
  for (const std::string& message : Recorder::instance().take_messages()) say(message);
}

// Reaps the orphans that have ended too. The target is looked at first, while its entry in /proc still exists.
std::optional<Exit> reap(pid_t target, bool& reaped_orphans) {
  siginfo_t ended{};
  while (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid != 0) {
    const auto stat = read_stat(SystemRoot(), ended.si_pid);
    int status = 0;
    rusage usage{};
    wait4(ended.si_pid, &status, 0, &usage);
    if (ended.si_pid == target)
      return Exit{status, reaped_orphans || !stat || stat->children_faults > 0, usage.ru_maxrss * 1024};
    reaped_orphans = true;
    ended.si_pid = 0;
  }
  return std::nullopt;
}

Exit wait_for(pid_t target, SignalRelay& relay, Session& session) {
  bool reaped_orphans = false;
  while (true) {
    std::array<pollfd, 2> sources{
        {{.fd = relay.descriptor(), .events = POLLIN}, {.fd = session.monitor_socket(), .events = POLLIN}}};
    poll(sources.data(), sources.size(), relay.descriptor() >= 0 && !needs_memory_loans() ? -1 : 100);
    if (const auto& segment = session.session_handle().segment) lend_wanted_memory(segment->page());
    relay.relay_to(target);
    if (const auto ending = reap(target, reaped_orphans)) return *ending;
    session.check_monitor();
    say_messages();
  }
}

std::optional<Recorder::Ended> finish_recording(Session& session, LapId lap, const Exit& ending) {
  const int status = ending.status;
  const Peak peak{ending.peak_bytes, ending.had_children};
  write_exit(session.writer(), status);
  const auto ended = Recorder::instance().end(lap, lap_status_of(status), peak);
  const std::string path = session.path();
  Recorder::instance().stop(path, lap_status::kOk);
  say_messages();
  return ended;
}

// Each Python process of the command joins them as it starts. Null if there are none.
std::shared_ptr<SharedSegment> begin_modes(const std::string& path, const EncodedModes& modes) {
  std::shared_ptr<SharedSegment> segment;
  for (const auto& [kind, options] : modes) {
    try {
      segment = Recorder::instance().monitored_segment(path);
      // Else another rank has begun it.
      if (segment->page().modes[kind].last == 0) segment->page().modes.begin(kind, options);
    } catch (const Error& error) {
      say(fmt::format("running without {}: {}", kind == ModeKind::kTrace ? "tracing" : "profiling", error.what()));
    }
  }
  return segment;
}

void say_if_unused(const ModeControl& mode, std::string_view what) {
  if (mode.last == 0 || mode.joined != 0) return;
  say(fmt::format(
      "{}; the program must use this Python version, without -E, -I or -S, and be in laptime's pid namespace", what));
}

// It limits its own time.
void log_afterwards(const Trackers& trackers, const std::string& path, SignalRelay& relay) {
  const pid_t child = fork();
  if (child == 0) {
    relay.restore();
    unsetenv(kSessionHandleVariable);
    std::vector<std::string> command{trackers.python, "-P", "-m", "laptime._track", path, trackers.names};
    become(command, {});
  }
  while (child > 0 && waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
}

[[noreturn]] void end_like(int status) {
  if (WIFEXITED(status)) _exit(WEXITSTATUS(status));
  // The target has written its core file, if any.
  prctl(PR_SET_DUMPABLE, 0);
  std::signal(WTERMSIG(status), SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, WTERMSIG(status));
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  raise(WTERMSIG(status));
  _exit(128 + WTERMSIG(status));
}

}  // namespace

void fill_closed_streams() {
  FileDescriptor filler = FileDescriptor::open("/dev/null", O_RDWR);
  for (; filler && filler.get() <= STDERR_FILENO; filler = FileDescriptor::open("/dev/null", O_RDWR)) filler.release();
}

std::string_view lap_status_of(int status) {
  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  if (signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGPIPE) return lap_status::kInterrupted;
  if (signal != 0) return lap_status::kDied;
  if (WEXITSTATUS(status) == 128 + SIGINT) return lap_status::kInterrupted;
  return WEXITSTATUS(status) == 0 ? lap_status::kOk : lap_status::kError;
}

void write_exit(Writer& writer, int status) {
  writer.add_row(tables::exit(), monotonic_now(),
                 {WIFEXITED(status) ? Reading(WEXITSTATUS(status)) : std::nullopt,
                  WIFSIGNALED(status) ? Reading(WTERMSIG(status)) : std::nullopt});
}

void supervise(SessionOptions options, std::vector<std::string> command, const std::string& command_line,
               const EncodedModes& modes, const Trackers& trackers) {
  const IgnoredSignals ignored = ignore_write_signals();
  fill_closed_streams();
  options.only_reaps = true;
  options.identity = identity_for(command);
  Recorder& recorder = Recorder::instance();
  Recorder::Started started;
  try {
    started = recorder.start(options);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::kSystem) throw;
    say(fmt::format("running without recording: {}", error.what()));
    become(command, ignored);
  }
  say_messages();
  setenv(kSessionHandleVariable, started.session_handle.c_str(), 1);
  const std::filesystem::path gpu_tool = std::filesystem::path(options.monitor_program).replace_filename(kGpuToolFile);
  for (const auto& [name, value] : GpuControl::prepare(gpu_tool, options.counters))
    setenv(name.c_str(), value.c_str(), 1);
  Session& session = recorder.only_session();
  const auto segment = begin_modes(started.path, modes);
  session.open_to_ranks();
  const bool speaks = session.speaks();
  if (std::filesystem::path(command.front()).filename() == launcher::kSlurm)
    say("Slurm starts srun's tasks, so this records srun alone; use `srun laptime run …` to record them");

  SignalRelay relay;
  // Orphans stay in the tree, so that their usage counts.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const LapId lap = recorder.begin({.kind = lap_kind::kCommand, .name = options.title, .source = command_line});
  say_messages();
  const pid_t target = fork();
  if (target == 0) {
    relay.restore();
    become(command, ignored);
  }
  if (target < 0) throw Error(Error::Kind::kSystem, fmt::format("cannot start a process ({})", describe_errno(errno)));
  if (Client* client = session.client()) client->target = target;

  const Exit ending = wait_for(target, relay, session);
  if (segment && !session.has_other_clients()) segment->page().modes.profile.end();
  try {
    const auto ended = finish_recording(session, lap, ending);
    if (!speaks) end_like(ending.status);
    if (segment) {
      say_if_unused(segment->page().modes.trace, "no Python code was traced");
      say_if_unused(segment->page().modes.profile, "nothing was profiled");
    }
    if (!trackers.names.empty()) log_afterwards(trackers, started.path, relay);
    say_closing_line(options.identity, ended, started.path, relay.descriptor());
  } catch (const std::exception& error) {
    say(error.what());
  }
  end_like(ending.status);
}

}  // namespace laptime::inline bin
