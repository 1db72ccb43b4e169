// A small operator and all those inside it as one row, which names their pattern. docs/format.md says what each column
// means.
#pragma once

#include "format/definitions.h"

namespace laptime::inline format {
namespace tables {

const Schema& operator_patterns();
const Schema& folded_operators();

}  // namespace tables

// A pattern gives each operator's start and end in parts of the outermost one's length.
inline constexpr std::int64_t kPatternParts = 1'000'000;
inline constexpr std::size_t kLargestPattern = 64;
inline constexpr Nanos kLongestFold = 100 * kMicrosecond;
// How far a pattern may put a start or an end from where it was.
inline constexpr Nanos kFoldTolerance = 2 * kMicrosecond;

}  // namespace laptime::inline format
