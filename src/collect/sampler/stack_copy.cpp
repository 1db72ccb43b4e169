#include "collect/sampler/stack_copy.h"

#include <sys/uio.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace laptime::inline collect::inline sampler {
namespace {

// An epilogue leaves its saved registers below the stack pointer.
constexpr Address kRedZone = 128;
// OpenBLAS's kernels keep 32 kB of a matrix on the stack.
constexpr Address kInnerBytes = 48 << 10;
constexpr Address kBytesBeforeFirstEnd = 16 << 10;
constexpr Address kBytesAfterFirstEnd = 32 << 10;
// An end that lies further away is on another stack, such as a coroutine's.
constexpr Address kLargestStack = Address{1} << 30;

struct CopyHead {
  Registers registers;
  Address inner_start = 0;
  std::size_t inner_bytes = 0;
  Address outer_start = 0;
};
static_assert(sizeof(CopyHead) + kInnerBytes + kBytesBeforeFirstEnd + kBytesAfterFirstEnd <= kLargestStackCopy);

}  // namespace

Registers registers_in(const void* context) {
  const mcontext_t& machine = static_cast<const ucontext_t*>(context)->uc_mcontext;
  Registers registers;
#ifdef __x86_64__
  constexpr std::array<int, Registers::kCount> kOrder{REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                                      REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                                      REG_R12, REG_R13, REG_R14, REG_R15};
  std::ranges::transform(kOrder, registers.general.begin(),
                         [&](int index) { return static_cast<std::uint64_t>(machine.gregs[index]); });
  registers.instruction = static_cast<Address>(machine.gregs[REG_RIP]);
#elif defined(__aarch64__)
  std::ranges::copy(machine.regs, registers.general.begin());
  registers.general[Registers::kStackPointer] = machine.sp;
  registers.instruction = machine.pc;
#elif defined(__powerpc64__)
  registers.instruction = machine.gp_regs[32];
#else
  static_cast<void>(machine);
#endif
  return registers;
}

std::size_t copy_own_stack(const Registers& registers, Address first_end, Address last_end, std::span<char> into) {
  if (registers.stack_pointer() < kRedZone) return 0;
  const Address start = registers.stack_pointer() - kRedZone;
  if (first_end - start > kLargestStack) first_end = last_end = start + kInnerBytes;
  const Address end = std::clamp(last_end, first_end, first_end + kBytesAfterFirstEnd);
  const Address inner_end = std::min(start + kInnerBytes, end);
  CopyHead head{registers, start, inner_end - start, std::max(inner_end, first_end - kBytesBeforeFirstEnd)};
  const std::size_t outer_bytes = end - head.outer_start;
  if (into.size() < sizeof head + head.inner_bytes + outer_bytes) return 0;

  // Through the kernel, which stops at the stack's end.
  const iovec local{&into[sizeof head], head.inner_bytes + outer_bytes};
  const std::array remote{iovec{std::bit_cast<void*>(start), head.inner_bytes},
                          iovec{std::bit_cast<void*>(head.outer_start), outer_bytes}};
  const ssize_t copied = process_vm_readv(getpid(), &local, 1, remote.data(), outer_bytes > 0 ? 2 : 1, 0);
  if (copied <= 0) return 0;
  head.inner_bytes = std::min(head.inner_bytes, static_cast<std::size_t>(copied));
  std::memcpy(into.data(), &head, sizeof head);
  return sizeof head + static_cast<std::size_t>(copied);
}

std::optional<StackCopy> StackCopy::parse(std::string_view bytes) {
  std::array<char, sizeof(CopyHead)> head_bytes{};
  if (bytes.copy(head_bytes.data(), head_bytes.size()) < head_bytes.size()) return std::nullopt;
  const auto head = std::bit_cast<CopyHead>(head_bytes);
  bytes.remove_prefix(sizeof head);
  if (head.inner_bytes > bytes.size()) return std::nullopt;
  StackCopy copy;
  copy.registers_ = head.registers;
  copy.windows_ = {
      {{head.inner_start, bytes.substr(0, head.inner_bytes)}, {head.outer_start, bytes.substr(head.inner_bytes)}}};
  return copy;
}

std::optional<std::uint64_t> StackCopy::word_at(Address address) const {
  std::uint64_t word = 0;
  for (const auto& [start, bytes] : windows_) {
    if (bytes.size() < sizeof word || address - start > bytes.size() - sizeof word) continue;
    std::memcpy(&word, &bytes[address - start], sizeof word);
    return word;
  }
  return std::nullopt;
}

}  // namespace laptime::inline collect::inline sampler
