#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace laptime::inline format {

// What keeps a thread from running, by Linux's word. These numbers are stored.
enum class ThreadWait : std::uint8_t {
  kRunning = 0,  // or ready to
  kUnknown = 1,
  kLock = 2,  // a futex, which is also behind queues, events and the joining of threads
  kTimedLock = 3,
  kSleep = 4,
  kChild = 5,
  kPipeRead = 6,
  kPipeWrite = 7,
  kInput = 8,  // a socket, a terminal, a signal, or any of several descriptors
  kStorage = 9,
  kStopped = 10,
  kTimedInput = 11,
};

inline constexpr auto kThreadWaitKeys = std::to_array<std::string_view>(
    {"", "", "lock", "timed lock", "sleep", "child", "pipe to read", "pipe to write", "input", "storage", "", "input"});

}  // namespace laptime::inline format
