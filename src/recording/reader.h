#pragma once

#include <memory>
#include <string>
#include <vector>

#include "recording/stream.h"

namespace laptime {

// A recording as it was when opened, whether finished, still running or damaged.
class Recording {
 public:
  explicit Recording(const std::string& path);
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  const std::string& path() const { return path_; }
  const std::vector<std::unique_ptr<Stream>>& streams() const { return streams_; }
  const Losses& lost() const { return lost_; }

  // Null if its file is lost.
  const Stream* owner() const;
  // The monitor that sampled the host where `stream` was written, or null.
  const Stream* monitor_of(const Stream& stream) const;
  // Whether the stream's writer was still at work when the recording was opened.
  bool is_live(const Stream& stream) const;
  bool is_live() const { return !live_.empty(); }

  Nanos started_wall() const { return origin_.wall_anchor; }
  // Converts a time on the stream's clock.
  Nanos since_start(const Stream& stream, Nanos time) const;
  double seconds_since_start(const Stream& stream, Nanos time) const { return to_seconds(since_start(stream, time)); }

 private:
  bool recently_written() const;
  void count_missing_parts();

  std::string path_;
  std::vector<std::unique_ptr<Stream>> streams_;
  std::vector<const Stream*> live_;
  WriterInfo origin_;
  Losses lost_;
};

}  // namespace laptime
