#include "collect/stacks/thread_probe.h"

#include <fmt/format.h>
#include <sys/syscall.h>

#include "base/kernel_count.h"
#include "base/system_root.h"
#include "base/text.h"

namespace laptime::inline collect::inline stacks {

namespace {

// Of the calls through which Python waits for descriptors.
bool has_timeout(std::optional<std::int64_t> number, std::string_view arguments) {
  skip_words(arguments, 2);
  const std::string_view third = take_word(arguments);
#ifdef SYS_poll
  if (number == SYS_poll) return !third.ends_with("ffffffff");
#endif
  return number == SYS_ppoll && third != "0x0";
}

}  // namespace

ThreadProbe::ThreadProbe(pid_t process, pid_t thread)
    : folder_(SystemRoot().proc(process, fmt::format("task/{}/", thread))),
      schedstat_(folder_ + "schedstat"),
      stat_(folder_ + "stat", process == thread ? PolledFile::Keep::kOpen : PolledFile::Keep::kClosed) {}

std::optional<ThreadProbe::Clocks> ThreadProbe::clocks() {
  std::string_view text = schedstat_.read().value_or("");
  const auto cpu = take_count(text);
  const auto queued = take_count(text);
  const auto turns = take_count(text);
  // With its statistics switched off, the kernel gives zeros.
  return cpu && queued && turns && *turns > 0 ? std::optional(Clocks{*cpu, *queued, *turns}) : std::nullopt;
}

ThreadWait ThreadProbe::state() {
  const std::string_view text = stat_.read().value_or("");
  const std::string_view state = text.substr(std::min(text.rfind(") "), text.size()));
  if (state.starts_with(") R")) return ThreadWait::kRunning;
  if (state.starts_with(") D")) return ThreadWait::kStorage;
  return state.starts_with(") T") || state.starts_with(") t") ? ThreadWait::kStopped : ThreadWait::kUnknown;
}

ThreadWait ThreadProbe::wait() {
  if (const ThreadWait known = state(); known != ThreadWait::kUnknown) return known;
  const std::string function = read_line(folder_ + "wchan").value_or("0");
  const bool is_enough = function != "0" && !holds_any(function, {"futex", "poll", "select"});
  return wait_named_by(function == "0" ? "" : function, is_enough ? "" : read_line(folder_ + "syscall").value_or(""));
}

std::string ThreadProbe::name() const { return read_line(folder_ + "comm").value_or(""); }

ThreadWait wait_named_by(std::string_view function, std::string_view call) {
  const auto number = take_integer(call);
  if (number == SYS_futex) {
    skip_words(call, 3);
    return take_word(call) == "0x0" ? ThreadWait::kLock : ThreadWait::kTimedLock;
  }
  if (holds_any(function, {"futex"})) return ThreadWait::kLock;
  if (holds_any(function, {"nanosleep"}) || number == SYS_nanosleep || number == SYS_clock_nanosleep)
    return ThreadWait::kSleep;
  if (function == "do_wait" || number == SYS_wait4 || number == SYS_waitid) return ThreadWait::kChild;
  if (holds_any(function, {"pipe_read"})) return ThreadWait::kPipeRead;
  if (holds_any(function, {"pipe_write"})) return ThreadWait::kPipeWrite;
  if (has_timeout(number, call)) return ThreadWait::kTimedInput;
  return function.empty() && !number ? ThreadWait::kUnknown : ThreadWait::kInput;
}

}  // namespace laptime::inline collect::inline stacks
