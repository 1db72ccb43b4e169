#include "sensors/thread_state.h"

#include <utility>

#include "base/kernel_count.h"
#include "base/text.h"

namespace laptime {
namespace {

constexpr Nanos kLongestNap = kMillisecond;

}  // namespace

MainThread::MainThread(const SystemRoot& root, pid_t pid)
    : pid_(pid), schedstat_(root.proc(pid, "schedstat")), wchan_(root.proc(pid, "wchan")) {}

MainThread::Look MainThread::look(Nanos now) {
  std::string_view text = schedstat_.read().value_or("");
  const auto on_core = take_count(text);
  const auto queued = take_count(text);
  const auto slices = take_count(text);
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

}  // namespace laptime
