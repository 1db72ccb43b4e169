#include "collect/stacks/thread_registers.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <thread>

#include "base/error.h"
#include "base/random.h"
#include "base/system_root.h"
#include "base/text.h"
#include "collect/counters/perf_event.h"
#include "collect/sensors/proc_files.h"

namespace laptime::inline collect::inline stacks {
namespace {

// The registers that are asked for, by <asm/perf_regs.h>. They come in the order of their bits.
#ifdef __x86_64__
constexpr std::uint64_t kRegisterMask = 0xFF'01FF;
constexpr std::size_t kInstruction = 8;
constexpr std::size_t place_of_register(std::size_t dwarf_number) {
  constexpr std::array<std::size_t, 4> kFirst{0, 3, 2, 1};
  if (dwarf_number < kFirst.size()) return kFirst.at(dwarf_number);
  return dwarf_number < kInstruction ? dwarf_number : dwarf_number + 1;
}
#else
constexpr std::uint64_t kRegisterMask = 0x1'FFFF'FFFF;
constexpr std::size_t kInstruction = 32;
constexpr std::size_t place_of_register(std::size_t dwarf_number) { return dwarf_number; }
#endif

// Random, so that the samples keep step with no loop. Not shorter, since each tick interrupts the thread, also in the
// kernel, where it takes no sample.
Nanos random_pause() {
  Random random(static_cast<std::uint64_t>(monotonic_now()));
  return 50 * kMicrosecond + static_cast<Nanos>(random.below(250 * kMicrosecond));
}

struct SampleRecord {
  perf_event_header header;
  std::uint64_t abi;
  std::array<std::uint64_t, Registers::kCount + 1> registers;
  std::uint64_t room;
  std::array<char, 60 << 10> stack;
  std::uint64_t copied;
};

// A page of control, and room for one record.
std::size_t ring_bytes() {
  return static_cast<std::size_t>(page_bytes() + std::max<std::int64_t>(page_bytes(), 64 << 10));
}

// The line ends with the stack pointer and the instruction.
std::optional<Registers> registers_of_blocked(pid_t process, pid_t thread) {
  const std::string line = read_line(SystemRoot().proc(process, fmt::format("task/{}/syscall", thread))).value_or("");
  const std::vector<std::string_view> words = split(line, ' ');
  if (words.size() < 3) return std::nullopt;
  const auto address = [](std::string_view word) {
    return static_cast<Address>(word.starts_with("0x") ? parse_integer(word.substr(2), 16).value_or(0) : 0);
  };
  Registers registers{.instruction = address(words.back())};
  registers.general[Registers::kStackPointer] = address(words[words.size() - 2]);
  return registers.instruction != 0 ? std::optional(registers) : std::nullopt;
}

FileDescriptor open_sampler(pid_t thread) {
  perf_event_attr event = attributes_of(PerfEvent{PERF_TYPE_SOFTWARE, {PERF_COUNT_SW_CPU_CLOCK}});
  event.sample_period = static_cast<std::uint64_t>(random_pause());
  event.sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  event.sample_regs_user = kRegisterMask;
  event.sample_stack_user = sizeof SampleRecord::stack;
  return open_perf_event(event, thread);
}

// Empty until the thread has run in user code.
std::optional<ThreadRegisters> first_sample_in(const void* ring) {
  if (__atomic_load_n(&static_cast<const perf_event_mmap_page*>(ring)->data_head, __ATOMIC_ACQUIRE) == 0)
    return std::nullopt;
  const auto& record = *reinterpret_cast<const SampleRecord*>(static_cast<const char*>(ring) + page_bytes());
  if (record.header.type != PERF_RECORD_SAMPLE || record.header.size != sizeof record) return std::nullopt;
  ThreadRegisters taken{{.instruction = record.registers[kInstruction]},
                        {record.stack.data(), std::min<std::size_t>(record.copied, record.stack.size())}};
  for (std::size_t number = 0; number < Registers::kCount; ++number)
    taken.values.general[number] = record.registers[place_of_register(number)];
  return taken;
}

}  // namespace

std::variant<ThreadRegisters, std::string> read_registers(pid_t process, pid_t thread, Nanos deadline) {
  if (const auto blocked = registers_of_blocked(process, thread)) return ThreadRegisters{*blocked};
  const FileDescriptor event = open_sampler(thread);
  void* ring = event ? mmap(nullptr, ring_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, event.get(), 0) : MAP_FAILED;
  if (ring == MAP_FAILED && errno == ESRCH) return "it has ended";
  if (ring == MAP_FAILED)
    return fmt::format("it is running, and perf_event_open is denied ({})", describe_errno(errno));
  const std::shared_ptr<void> unmaps(ring, [](void* mapped) { munmap(mapped, ring_bytes()); });
  // The event switches itself off after one sample.
  ioctl(event.get(), PERF_EVENT_IOC_REFRESH, 1);
  while (monotonic_now() < deadline) {
    std::this_thread::sleep_for(std::chrono::nanoseconds(random_pause()));
    if (auto taken = first_sample_in(ring)) return *std::move(taken);
    if (const auto blocked = registers_of_blocked(process, thread)) return ThreadRegisters{*blocked};
  }
  return "it ran only in the kernel, or had no core";
}

}  // namespace laptime::inline collect::inline stacks
