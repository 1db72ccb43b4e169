// The rows that the sampler writes.
#pragma once

#include <cstdint>

#include "base/text_pool.h"
#include "format/tables.h"
#include "format/writer.h"

namespace laptime::inline format {

using StackId = std::uint32_t;   // 0 is no Python code
using NativeId = std::uint32_t;  // 0 is no caller

// These numbers are stored. Running is all that can be seen from outside of a thread that has a core.
enum class SampleState : std::uint8_t { kPython = 0, kNative = 1, kSystem = 2, kSpin = 3, kWaiting = 4, kRunning = 5 };
inline constexpr std::size_t kSampleStates = 6;

// A node in the tree of Python stacks. Its parent has a lower number.
struct StackFrame {
  StackId parent = 0;
  TextId function = 0;
  TextId file = 0;
  std::int64_t line = 0;  // 0 is unknown
  bool is_users = false;
};

// A node in the tree of native callers. Its parent has a lower number. One without a library stands for unknown frames.
struct NativeFrame {
  NativeId parent = 0;
  TextId symbol = 0;
  TextId library = 0;
  std::int64_t python_frames = 0;  // how many of the sample's lie inside it
};

struct StackSample {
  Nanos time = 0;
  Nanos weight = 0;  // the time that it stands for
  StackId stack = 0;
  TextId symbol = 0;
  TextId library = 0;
  TextId scope = 0;  // the layer whose Python code it is in, as for a span
  std::uint16_t thread = 0;
  SampleState state = SampleState::kNative;
  NativeId callers = 0;  // of its symbol
};

// Without its callers, which only the monitor's resolver knows.
inline void add_stack_sample(RowSink& sink, const StackSample& sample) {
  sink.add_row(tables::stack_samples(), sample.time,
               {sample.weight, sample.thread, static_cast<int>(sample.state), sample.stack, sample.symbol,
                sample.library, sample.scope, std::nullopt, 0, std::nullopt});
}

inline void add_stack_frame(RowSink& sink, Nanos now, StackId id, const StackFrame& frame) {
  sink.add_row(tables::stack_frames(), now,
               {id, frame.parent, frame.function, frame.file, frame.line > 0 ? frame.line : kNull, frame.is_users});
}

}  // namespace laptime::inline format
