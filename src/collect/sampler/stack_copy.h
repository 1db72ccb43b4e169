// A thread's registers and a part of its machine stack, as its signal handler copies them for the monitor to unwind.
// They may hold secrets, so they never reach a file.
//
// A copy is the registers and some windows. One begins at the stack pointer, and one lies around the place to which the
// stack is to be unwound. So a huge frame between the two, such as OpenBLAS's 500 kB, need not be copied. Where there
// are several, small windows follow what may be their frame pointers.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "collect/sampler/own_memory.h"

namespace laptime::inline collect::inline sampler {

struct Registers {
#ifdef __x86_64__
  static constexpr std::size_t kCount = 16;
  static constexpr std::size_t kFramePointer = 6;
  static constexpr std::size_t kStackPointer = 7;
#else
  static constexpr std::size_t kCount = 32;
  static constexpr std::size_t kFramePointer = 29;
  static constexpr std::size_t kStackPointer = 31;
#endif

  Address instruction = 0;
  std::array<std::uint64_t, kCount> general{};  // by their numbers in DWARF; zeros on a CPU that is not unwound

  Address stack_pointer() const { return general[kStackPointer]; }
};

// Of a signal handler's third argument.
Registers registers_in(const void* context);

// Safe in a signal handler. `first_end` and `last_end` are where the innermost and the outermost stretch of native
// frames end. Gives the size of the copy, or 0 if there is none.
std::size_t copy_own_stack(const Registers& registers, Address first_end, Address last_end, std::span<char> into);

// Reads a copy, which it does not trust.
class StackCopy {
 public:
  struct Window {
    Address start = 0;
    std::string_view bytes;
  };

  StackCopy() = default;
  // Where windows overlap, the first counts.
  StackCopy(const Registers& registers, std::vector<Window> windows)
      : registers_(registers), windows_(std::move(windows)) {}
  static std::optional<StackCopy> parse(std::string_view bytes);

  const Registers& registers() const { return registers_; }
  // Empty if it was not copied.
  std::optional<std::uint64_t> word_at(Address address) const;

 private:
  Registers registers_;
  std::vector<Window> windows_;
};

}  // namespace laptime::inline collect::inline sampler
