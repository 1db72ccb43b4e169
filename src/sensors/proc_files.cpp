#include "sensors/proc_files.h"

#include <unistd.h>

#include <array>
#include <csignal>

#include "base/text.h"

namespace laptime {
namespace {

// From the kernel's include/linux/sched.h.
constexpr std::int64_t kForkedWithoutExec = 0x40;
constexpr std::int64_t kKernelThread = 0x200000;

// Numbered as in proc_pid_stat(5).
enum StatField : std::uint8_t {
  kState = 3,
  kParent = 4,
  kFlags = 9,
  kMinorFaults = 10,
  kChildrenMinorFaults = 11,
  kMajorFaults = 12,
  kSystemTicks = 15,
  kChildrenUserTicks = 16,
  kChildrenSystemTicks = 17,
  kThreads = 20,
  kStartTicks = 22,
  kResidentPages = 24,
  kIgnoredSignals = 33,
};

}  // namespace

std::int64_t page_bytes() {
  static const std::int64_t bytes = sysconf(_SC_PAGESIZE);
  return bytes;
}

Nanos clock_tick() {
  static const Nanos tick = kSecond / sysconf(_SC_CLK_TCK);
  return tick;
}

std::optional<ProcStat> parse_stat(std::string_view text) {
  // The name may hold spaces, brackets and line breaks; only the last bracket is sure to end it.
  const std::size_t open = text.find('(');
  const std::size_t close = text.rfind(')');
  if (open == std::string_view::npos || close == std::string_view::npos || close < open) return std::nullopt;
  std::string_view rest = text.substr(close + 1);
  std::array<std::string_view, kIgnoredSignals + 1> fields;
  for (std::size_t field = kState; field < fields.size(); ++field) fields[field] = take_word(rest);
  if (fields.back().empty()) return std::nullopt;
  const auto number = [&](StatField field) { return parse_integer(fields[field]).value_or(0); };
  return ProcStat{.name = std::string(text.substr(open + 1, close - open - 1)),
                  .state = fields[kState].front(),
                  .parent = static_cast<pid_t>(number(kParent)),
                  .forked = (number(kFlags) & kForkedWithoutExec) != 0,
                  .kernel_thread = (number(kFlags) & kKernelThread) != 0,
                  .discards_children = ((number(kIgnoredSignals) >> (SIGCHLD - 1)) & 1) != 0,
                  .faults = number(kMinorFaults) + number(kMajorFaults),
                  .children_faults = number(kChildrenMinorFaults),
                  .kernel_cpu = number(kSystemTicks) * clock_tick(),
                  .children_cpu = (number(kChildrenUserTicks) + number(kChildrenSystemTicks)) * clock_tick(),
                  .threads = number(kThreads),
                  .start_ticks = number(kStartTicks),
                  .resident_pages = number(kResidentPages)};
}

std::optional<ProcStat> read_stat(const SystemRoot& root, pid_t pid) {
  return parse_stat(PolledFile(root.proc(pid, "stat")).read().value_or(""));
}

std::optional<Resident> parse_statm(std::string_view text) {
  const auto size = take_integer(text);
  const auto resident = take_integer(text);
  const auto mapped = take_integer(text);
  if (!size || !resident || !mapped) return std::nullopt;
  return Resident{*size * page_bytes(), (*resident - *mapped) * page_bytes(), *mapped * page_bytes()};
}

std::optional<MemoryStatus> parse_status(std::string_view text) {
  const auto high_water = keyed_kibibytes(text, "VmHWM:");
  if (!high_water) return std::nullopt;
  text.remove_prefix(text.find("\nVmHWM:") + 1);
  return MemoryStatus{.resident = keyed_kibibytes(text, "VmRSS:").value_or(0),
                      .high_water = *high_water,
                      .swap = keyed_kibibytes(text, "VmSwap:").value_or(0),
                      .shm = keyed_kibibytes(text, "RssShmem:").value_or(0)};
}

std::optional<PageShares> parse_smaps_rollup(std::string_view text) {
  const auto all = keyed_kibibytes(text, "Pss:");
  const auto anonymous_resident = keyed_kibibytes(text, "Anonymous:");
  if (!all || !anonymous_resident) return std::nullopt;
  // Before Linux 5.3 the shares aren't split by kind, so they are taken to be alike.
  const double resident = static_cast<double>(std::max<std::int64_t>(keyed_kibibytes(text, "Rss:").value_or(0), 1));
  const auto alike =
      static_cast<std::int64_t>(static_cast<double>(*all) / resident * static_cast<double>(*anonymous_resident));
  const std::int64_t anonymous = keyed_kibibytes(text, "Pss_Anon:").value_or(alike);
  return PageShares{*anonymous_resident, anonymous, *all - anonymous, keyed_kibibytes(text, "Pss_Shmem:").value_or(0)};
}

std::optional<Usage> parse_io(std::string_view text) {
  Usage usage;
  // The file lists them in this order.
  for (std::size_t counter = 1; counter < kUsageCounters.size(); ++counter) {
    take_word(text);
    const auto value = take_integer(text);
    if (!value) return std::nullopt;
    usage.*kUsageCounters[counter] = *value;
  }
  return usage;
}

}  // namespace laptime
