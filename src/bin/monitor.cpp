// laptime-monitor RECORDING CPUS, as MonitorLink starts it, or laptime-monitor --doctor.
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <exception>
#include <string>

#include "base/cpus.h"
#include "base/detach.h"
#include "collect/ipc/monitor_link.h"
#include "collect/monitor/doctor.h"
#include "collect/monitor/monitor.h"

namespace laptime::inline bin {
namespace {

void leave_the_users_job() {
  close_descriptors_from(kMonitorSegment + 1);
  setsid();
  if (fork() != 0) _exit(0);
  // Batch systems send these to every process of a job.
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGUSR1, SIGUSR2, SIGXFSZ}) std::signal(signal, SIG_IGN);
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, kWakeSignal);
  sigprocmask(SIG_SETMASK, &blocked, nullptr);
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, 16'384));
  setrlimit(RLIMIT_NOFILE, &files);
}

int run_monitor(const std::string& recording, std::string_view cpus) {
  const auto segment = SharedSegment::attach(FileDescriptor(kMonitorSegment), /*keep_file=*/true);
  if (!segment) {
    write_all(STDERR_FILENO, "laptime-monitor is started by laptime itself; see `laptime run --help`\n");
    return kMonitorRefuses;
  }
  leave_the_users_job();
  // It has inherited the affinity of one thread, which OpenMP may have pinned.
  set_affinity(parse_cpu_list(cpus));
  try {
    Monitor(recording, segment, kMonitorSocket).run();
  } catch (const std::exception& error) {
    if (!segment->page().write_failure_told.exchange(true)) {
      tell_owner(kMonitorSocket, std::string(kSamplingStopped) + error.what());
    }
  }
  return 0;
}

}  // namespace
}  // namespace laptime::inline bin

int main(int count, char** arguments) {
  const std::string argument = count > 1 ? arguments[1] : "";
  const std::string_view cpus = count > 2 ? arguments[2] : "";
  // No destructors: a driver's call may still hang on the devices' thread.
  _exit(argument == "--doctor" ? laptime::write_all(STDOUT_FILENO, laptime::diagnose())
                               : laptime::run_monitor(argument, cpus));
}
