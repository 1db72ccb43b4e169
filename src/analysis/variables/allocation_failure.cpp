#include "analysis/variables/allocation_failure.h"

#include "base/text.h"

namespace laptime::inline analysis::inline variables {
namespace {

std::string_view text_after(std::string_view text, std::string_view mark) {
  const std::size_t at = text.find(mark);
  return at == std::string_view::npos ? "" : text.substr(at + mark.size());
}

// Such as "512 bytes" or "20.00 MiB". PyTorch writes "more than 1EB" for the absurd.
std::optional<double> leading_size(std::string_view text) {
  std::string_view number = take_word(text);
  const auto whole = parse_integer(take_until(number, '.'));
  const auto hundredths = number.empty() ? 0 : parse_integer(number);
  if (!whole || *whole < 0 || !hundredths || *hundredths < 0 || *hundredths > 99) return std::nullopt;
  const std::string_view unit = take_word(text);
  double scale = 1;
  for (const char* name : {"bytes", "KiB", "MiB", "GiB"}) {
    if (unit.starts_with(name)) return (static_cast<double>(*whole) + static_cast<double>(*hundredths) / 100) * scale;
    scale *= 1024;
  }
  return std::nullopt;
}

std::optional<int> leading_device(std::string_view text) {
  const auto number = parse_integer(text.substr(0, text.find_first_not_of("0123456789")));
  return number && *number < 128 ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

}  // namespace

std::optional<AllocationFailure> parse_allocation_failure(std::string_view message) {
  if (const auto rest = text_after(message, "DefaultCPUAllocator: "); !rest.empty()) {
    if (!rest.starts_with("can't allocate memory") && !rest.starts_with("not enough memory")) return std::nullopt;
    return AllocationFailure{.requested_bytes = leading_size(text_after(rest, "you tried to allocate "))};
  }
  for (const char* start : {"CUDA out of memory.", "HIP out of memory."}) {
    if (!holds_any(message, {start})) continue;
    const std::string_view rest = text_after(message, start);
    return AllocationFailure{true, leading_device(text_after(rest, "GPU ")),
                             leading_size(text_after(rest, "allocate "))};
  }
  // The backend cudaMallocAsync.
  if (const auto rest = text_after(message, "Allocation on device "); holds_any(rest, {"(out of memory)"}))
    return AllocationFailure{true, leading_device(rest), leading_size(text_after(text_after(rest, "Requested"), ": "))};
  return std::nullopt;
}

}  // namespace laptime::inline analysis::inline variables
