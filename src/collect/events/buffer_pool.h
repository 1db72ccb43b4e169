// The event buffers: every collector inside the program fills them, and the monitor drains them into files. They lie in
// shared memory, so they survive SIGKILL, and the program pays for no compression and no I/O.
//
// A track is a single-producer, single-consumer queue, made of a chain of buffers. The producer takes a free buffer by
// compare-and-swap, publishes each event by a release store of `filled`, and seals the buffer when it is full. The
// monitor reads open buffers too, and frees those that are sealed or whose thread is dead. Nothing here is locked,
// since any process may be killed at any moment.
#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

#include "base/waiting.h"
#include "collect/events/ticks.h"

namespace laptime::inline collect::inline events {

// Under `ulimit -f` there may be fewer, and then the limits below shrink in proportion.
inline constexpr std::size_t kBufferCount = 4096;
inline constexpr std::uint32_t kCallsPerBuffer = 4096;

// The backlog is the number of sealed buffers, but for the last of a track of rows, which is often nearly empty.
// Each kind of track has its own limit, so that a flood of calls leaves
// room for a profile's events, and those leave room for the texts and frames that they refer to.
inline constexpr std::int32_t kBacklogWorthWaking = 32;
inline constexpr std::int32_t kBacklogOfStacks = 256;  // past it, a sample comes without the copy of its stack
inline constexpr std::int32_t kBacklogOfCalls = 512;
inline constexpr std::int32_t kBacklogOfEvents = 896;
inline constexpr std::int32_t kBacklogOfDefinitions = 1024;
inline constexpr std::size_t kMostOpenTracks = kBufferCount - kBacklogOfDefinitions;

// The monitor's one file for the calls of all its processes. Any other number is a file of one process.
inline constexpr std::int64_t kTraceFile = 0;

struct TrackLabel {
  enum class Kind : std::uint8_t {
    kCalls,
    kRows,
    kMainRows,  // the first track of a process's file, and the last to end
  };

  Kind kind = Kind::kRows;
  std::int64_t file = kTraceFile;
  // The track ends when this thread dies. Rows name one that lasts as long as their file, by default the first.
  pid_t pid = getpid();
  pid_t thread = pid;
  // Of calls.
  std::int64_t trace = 0;
  std::array<char, 64> name{};
  std::optional<std::int32_t> rank;
};

// Calls come by the hundred million, so they have a fixed layout and need no encoding.
struct PackedCalls {
  static constexpr std::int32_t kExit = INT32_MIN;

  std::array<Ticks, kCallsPerBuffer> ticks;
  std::array<std::int32_t, kCallsPerBuffer> functions;
};

struct alignas(64) EventBuffer {
  // The `track_end` of a track that lacks its last rows.
  static constexpr Nanos kCutShort = -1;

  TrackLabel label;
  std::size_t index;  // in the pool
  std::int64_t track;
  std::int64_t sequence;              // within the track
  Nanos track_end;                    // on the producer's clock; 0 unless this is the last buffer
  std::atomic<std::uint32_t> filled;  // calls, or bytes of rows
  union {
    PackedCalls calls;
    std::array<char, sizeof(PackedCalls)> rows;  // row_track.h has their encoding
  };

  // Once it is sealed.
  bool is_backlog() const { return track_end == 0 || label.kind == TrackLabel::Kind::kCalls; }
};

enum class BufferState : std::uint8_t { kFree, kReserved, kOpen, kSealed };

// The file holds the buffers in slices, each of which begins on a page of any size.
inline constexpr std::size_t kLargestPage = 64 << 10;
inline constexpr std::size_t kBuffersPerSlice = 17;
inline constexpr std::size_t kSliceCount = kBufferCount / kBuffersPerSlice + 1;
inline constexpr std::size_t kSliceBytes = (kBuffersPerSlice * sizeof(EventBuffer) / kLargestPage + 1) * kLargestPage;

// In shared memory that starts as zeros.
struct PoolControl {
  std::atomic<pid_t> drain;  // the monitor, for as long as it drains
  Bell bell;                 // wakes it
  std::atomic<std::int64_t> last_track;
  std::atomic<std::int64_t> last_file;
  std::atomic<std::int32_t> backlog;
  std::atomic<bool> refused_a_file;
  std::array<std::atomic<BufferState>, kBufferCount> states;

  bool is_drained() const;
};

// One process's mapping of the buffers. A slice takes address space from its first use, and only the pages that were
// written take memory. A forked child does not inherit it, and must neither use nor destroy anything that points into
// it.
class BufferPool {
 public:
  // It has as many buffers as the file holds, and keeps no descriptor. Throws if it can't be mapped.
  BufferPool(PoolControl& control, int file, off_t offset);
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;
  ~BufferPool();

  PoolControl& control() const { return *control_; }
  // Throws if it can't be mapped.
  EventBuffer& operator[](std::size_t index);

  // Seals `full` and gives its successor; without `full`, it begins a track. It never waits: if the backlog has reached
  // `most_backlog` or no buffer is free, it gives null and changes nothing.
  EventBuffer* next(EventBuffer* full, const TrackLabel& label, std::int32_t most_backlog);
  void end_track(EventBuffer& last, bool is_whole = true);

  std::int32_t in_proportion(std::int32_t buffers) const;

 private:
  char* map_slice(std::size_t slice);
  EventBuffer* find(std::size_t index, bool may_map);
  EventBuffer* reserve(std::size_t among);
  void seal(EventBuffer& buffer);
  std::atomic<BufferState>& state_of(const EventBuffer& buffer) const;

  PoolControl* control_;
  std::size_t count_ = 0;
  std::array<std::atomic<char*>, kSliceCount> slices_{};
};

}  // namespace laptime::inline collect::inline events
