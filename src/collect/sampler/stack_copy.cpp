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

// A frame pointer has the saved registers before it, and the return address and the callers' small frames after it.
constexpr Address kBytesBeforeFramePointer = 128;
constexpr Address kBytesAfterFramePointer = 2 << 10;
constexpr std::size_t kMostWindows = 24;

struct WindowHead {
  Address start = 0;
  std::size_t bytes = 0;
};

class WindowWriter {
 public:
  explicit WindowWriter(std::span<char> into) : into_(into) {}

  std::size_t size() const { return size_; }
  bool is_empty() const { return count_ == 0; }

  // Through the kernel, which stops at the stack's end.
  void copy(Address start, Address end) {
    if (start >= end || count_ == kMostWindows || size_ + sizeof(WindowHead) + (end - start) > into_.size()) return;
    char* const bytes = &into_[size_ + sizeof(WindowHead)];
    const iovec local{bytes, end - start};
    const iovec remote{std::bit_cast<void*>(start), end - start};
    const ssize_t copied = process_vm_readv(pid_, &local, 1, &remote, 1, 0);
    if (copied <= 0) return;
    const WindowHead head{start, static_cast<std::size_t>(copied)};
    std::memcpy(&into_[size_], &head, sizeof head);
    size_ += sizeof head + head.bytes;
    windows_[count_++] = {head, bytes};
  }

  // `first` and each word of a window may be one, also in the windows that this adds.
  void follow_frame_pointers(Address first, Address from, Address to) {
    // It leaves room for one more.
    const auto follow = [&](Address pointer) {
      if (count_ + 1 < kMostWindows && pointer - from < to - from && pointer % kFrameAlignment == 0 && !holds(pointer))
        copy(pointer - kBytesBeforeFramePointer, pointer + kBytesAfterFramePointer);
    };
    follow(first);
    for (std::size_t window = 0; window < count_; ++window) {
      const auto [head, bytes] = windows_[window];
      for (std::size_t offset = 0; offset + sizeof(Address) <= head.bytes; offset += sizeof(Address)) {
        Address word = 0;
        std::memcpy(&word, bytes + offset, sizeof word);
        follow(word);
      }
    }
  }

 private:
  static constexpr Address kFrameAlignment = 16;

  bool holds(Address pointer) const {
    return std::ranges::any_of(std::span(windows_).first(count_), [&](const auto& window) {
      return pointer >= window.first.start && pointer + kFrameAlignment <= window.first.start + window.first.bytes;
    });
  }

  std::span<char> into_;
  pid_t pid_ = getpid();
  std::size_t size_ = 0;
  std::size_t count_ = 0;
  std::array<std::pair<WindowHead, const char*>, kMostWindows> windows_;
};

template <typename Value>
std::optional<Value> take(std::string_view& bytes) {
  std::array<char, sizeof(Value)> copy{};
  if (bytes.copy(copy.data(), copy.size()) < copy.size()) return std::nullopt;
  bytes.remove_prefix(copy.size());
  return std::bit_cast<Value>(copy);
}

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
  if (registers.stack_pointer() < kRedZone || into.size() < sizeof registers) return 0;
  const Address start = (registers.stack_pointer() - kRedZone) & ~(sizeof(Address) - 1);
  if (first_end - start > kLargestStack) first_end = last_end = start + kInnerBytes;
  const Address end = std::clamp(last_end, first_end, first_end + kBytesAfterFirstEnd);
  std::memcpy(into.data(), &registers, sizeof registers);
  WindowWriter windows(into.subspan(sizeof registers));
  if (first_end - start <= kInnerBytes + kBytesBeforeFirstEnd) {
    windows.copy(start, end);
  } else {
    windows.copy(start, start + kInnerBytes);
    windows.follow_frame_pointers(registers.general[Registers::kFramePointer], start + kInnerBytes,
                                  first_end - kBytesBeforeFirstEnd);
    windows.copy(first_end - kBytesBeforeFirstEnd, end);
  }
  return windows.is_empty() ? 0 : sizeof registers + windows.size();
}

std::optional<StackCopy> StackCopy::parse(std::string_view bytes) {
  const auto registers = take<Registers>(bytes);
  if (!registers) return std::nullopt;
  StackCopy copy;
  copy.registers_ = *registers;
  while (const auto head = take<WindowHead>(bytes)) {
    if (head->bytes > bytes.size() || copy.windows_.size() == kMostWindows) return std::nullopt;
    copy.windows_.push_back({head->start, bytes.substr(0, head->bytes)});
    bytes.remove_prefix(head->bytes);
  }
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
