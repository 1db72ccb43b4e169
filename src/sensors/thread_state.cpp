#include "sensors/thread_state.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <utility>

#include "base/text.h"

namespace laptime {
namespace {

constexpr Nanos kLongestNap = kMillisecond;

// From the kernel's include/uapi/linux/pidfd.h.
struct PidfdInfo {
  std::uint64_t mask = 0;
  std::uint64_t cgroup = 0;
  std::array<std::uint32_t, 11> ids{};
  std::int32_t exit_code = 0;
};
constexpr std::uint64_t kInfoExit = 1 << 3;
constexpr auto kGetInfo = _IOWR(0xFF, 11, PidfdInfo);

}  // namespace

MainThread::MainThread(const SystemRoot& root, pid_t pid)
    : pid_(pid), schedstat_(root.proc(pid, "schedstat")), wchan_(root.proc(pid, "wchan")) {}

MainThread::Look MainThread::look(Nanos now) {
  std::string_view text = schedstat_.read().value_or("");
  const auto on_core = take_integer(text);
  const auto queued = take_integer(text);
  const auto slices = take_integer(text);
  if (!on_core || !queued || !slices) return {};
  const Nanos ran = *on_core + *queued - std::exchange(running_, *on_core + *queued);
  const std::int64_t woken = *slices - std::exchange(slices_, *slices);
  const auto before = std::exchange(looked_, now);
  if (!before) return {.running = 0};
  const std::string_view place = wchan_.read().value_or("0");
  if (place == "0") return {ran, State::kRunning};
  const bool naps = holds_any(place, {"nanosleep"}) && now - *before - ran < woken * kLongestNap;
  return {ran, holds_any(place, {"futex"}) || naps ? State::kWaiting : State::kBlocked};
}

Ending::Ending(const SystemRoot& root, pid_t pid)
    : stat_path_(root.proc(pid, "stat")), handle_(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))) {}

std::optional<int> Ending::status() const {
  constexpr int kFieldsBetweenStateAndExitCode = 48;
  const std::string stat = read_text(stat_path_).value_or("");
  std::string_view fields = std::string_view(stat).substr(stat.rfind(')') + 1);
  // While it is being reaped, in state X, the handle may not know yet.
  if (const std::string_view state = take_word(fields); state == "Z" || state == "X") {
    skip_words(fields, kFieldsBetweenStateAndExitCode);
    if (const auto code = take_integer(fields)) return static_cast<int>(*code);
  }
  PidfdInfo info{.mask = kInfoExit};
  if (ioctl(handle_.get(), kGetInfo, &info) == 0 && (info.mask & kInfoExit) != 0) return info.exit_code;
  return std::nullopt;
}

}  // namespace laptime
