// Tells a return address from other words, by the instruction before it.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace laptime::inline collect::inline unwind {

struct CallSite {
  std::optional<std::uint64_t> target;  // as an offset in the same code; empty for a call through a pointer
};

// The call that ends at that offset of x86-64 code. Instructions can't be decoded backwards, so it may be mistaken.
std::optional<CallSite> x86_call_before(std::string_view code, std::uint64_t offset);

}  // namespace laptime::inline collect::inline unwind
