// A CPU's counting unit, for LD_PRELOAD. Each hardware event becomes a real clock of the kernel, so that threads,
// children and migrations are real, and counts at a fixed rate for each nanosecond.
//
// FAKE_PMU_CPUS=P,E makes a hybrid of these two CPUs, with the types 4 and 10. FAKE_PMU_FAULT is "dead" for a unit that
// never counts, and "denied" for a kernel that refuses the whole call.
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string_view>

namespace {

constexpr std::size_t kCounters = 4;
constexpr std::uint32_t kSmallUnit = 10;

struct Group {
  std::size_t size = 0;  // 0 unless the descriptor leads a group of ours
  std::array<double, kCounters> rates{};
  long thread = 0;
  bool is_small = false;
  bool is_pinned = false;
};
std::array<Group, 4096> groups;

template <typename Function>
Function* real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

Group* group_of(long descriptor) {
  const auto index = static_cast<std::size_t>(descriptor);
  return index < groups.size() && groups[index].size > 0 ? &groups[index] : nullptr;
}

// A raw event counts its mask in hundredths.
double rate_of(const perf_event_attr& event, bool is_small) {
  if (variable("FAKE_PMU_FAULT") == "dead") return 0;
  if (event.type == PERF_TYPE_HW_CACHE) return (event.config >> 16 & 1) != 0 ? 0.125 : 1;
  if (event.type != PERF_TYPE_HARDWARE) return static_cast<double>(event.config >> 8 & 0xFF) / 100;
  const std::array<double, 6> rates{is_small ? 2.0 : 3.0, is_small ? 2.0 : 6.0, 0.5, 0.25, 1, 0.0625};
  return (event.config & 0xFF) < rates.size() ? rates[event.config & 0xFF] : -1;
}

long refuse(int error) {
  errno = error;
  return -1;
}

long open_event(perf_event_attr event, long thread, long cpu, long leader, long flags) {
  const auto open = [&] {
    return real<long(long, ...)>("syscall")(SYS_perf_event_open, &event, thread, cpu, leader, flags);
  };
  if (variable("FAKE_PMU_FAULT") == "denied") return refuse(EPERM);
  if (event.type == PERF_TYPE_SOFTWARE) return open();
  const bool is_small = event.type == kSmallUnit || event.config >> 32 == kSmallUnit;
  const double rate = rate_of(event, is_small);
  Group* joined = group_of(leader);
  if (rate < 0) return refuse(ENOENT);
  if (joined != nullptr && (joined->size == kCounters || joined->is_small != is_small)) return refuse(EINVAL);
  if (const std::string_view cpus = variable("FAKE_PMU_CPUS"); !cpus.empty())
    cpu = std::strtol(cpus.substr(is_small ? cpus.find(',') + 1 : 0).data(), nullptr, 10);
  event.type = PERF_TYPE_SOFTWARE;
  event.config = PERF_COUNT_SW_TASK_CLOCK;
  const long descriptor = open();
  if (descriptor < 0) return descriptor;
  if (joined != nullptr) joined->rates.at(joined->size++) = rate;
  if (joined == nullptr)
    groups.at(static_cast<std::size_t>(descriptor)) = {1, {rate}, thread, is_small, event.pinned != 0};
  return descriptor;
}

// Groups that don't fit the unit together take equal turns.
double share_of(const Group& group) {
  std::size_t events = 0;
  double rivals = 0;
  for (const Group& other : groups) {
    if (other.size == 0 || other.thread != group.thread || other.is_small != group.is_small) continue;
    events += other.size;
    rivals += other.is_pinned ? 0 : 1;
  }
  return group.is_pinned || events <= kCounters ? 1 : 1 / rivals;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, modernize-avoid-variadic-functions)
extern "C" long syscall(long number, ...) noexcept {
  std::array<long, 6> words{};
  va_list list;
  va_start(list, number);
  for (long& word : words) word = va_arg(list, long);
  va_end(list);
  if (number != SYS_perf_event_open)
    return real<long(long, ...)>("syscall")(number, words[0], words[1], words[2], words[3], words[4], words[5]);
  const perf_event_attr* event = nullptr;
  std::memcpy(static_cast<void*>(&event), words.data(), sizeof words[0]);
  return open_event(*event, static_cast<int>(words[1]), static_cast<int>(words[2]), static_cast<int>(words[3]),
                    words[4]);
}

extern "C" ssize_t read(int descriptor, void* buffer, std::size_t bytes) {
  static auto* const real_read = real<decltype(read)>("read");
  const ssize_t size = real_read(descriptor, buffer, bytes);
  const Group* group = group_of(descriptor);
  if (group == nullptr || size <= 0) return size;
  const std::span words(static_cast<std::uint64_t*>(buffer), static_cast<std::size_t>(size) / sizeof(std::uint64_t));
  std::uint64_t& time = words[words.size() > 2 ? 2 : 0];
  const double running = static_cast<double>(time) * share_of(*group);
  time = static_cast<std::uint64_t>(running);
  for (std::size_t event = 0; event < group->size; ++event)
    words[group->size > 1 ? 3 + event : 0] = static_cast<std::uint64_t>(running * group->rates.at(event));
  return size;
}

extern "C" int fcntl(int descriptor, int command, ...) {
  va_list list;
  va_start(list, command);
  const int result = real<decltype(fcntl)>("fcntl")(descriptor, command, va_arg(list, long));
  va_end(list);
  const Group* group = group_of(descriptor);
  if (group != nullptr && command == F_DUPFD_CLOEXEC && result >= 0)
    groups.at(static_cast<std::size_t>(result)) = *group;
  return result;
}

extern "C" int close(int descriptor) {
  static auto* const real_close = real<decltype(close)>("close");
  if (Group* group = group_of(descriptor)) *group = {};
  return real_close(descriptor);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name, modernize-avoid-variadic-functions)
