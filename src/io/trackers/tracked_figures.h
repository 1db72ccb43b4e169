// What goes to an experiment tracker. It is numbers only, so it holds no code.
#pragma once

#include "analysis/open_recording.h"

namespace laptime::inline io::inline trackers {

struct TrackedPoint {
  std::string key;
  Nanos wall_time = 0;
  std::int64_t step = 0;  // whole seconds since the recording's start, or the number of a value of the user's
  double value = 0;
};

// Of the time after `window.from`, in its order. Resources are means over a second or more, and no key has more than
// about a thousand points.
std::vector<TrackedPoint> tracked_series(const OpenRecording& opened, Window window);

// Of the whole recording so far. What is unknown is left out.
// That of a `part` has only its time, its CPU time, its peak and its rates.
std::vector<TrackedPoint> tracked_summary(const OpenRecording& opened, std::optional<Window> part = {});

// As scalars, in the TFRecord framing of an event file. A new file begins with its version.
std::string tensorboard_records(std::span<const TrackedPoint> points, bool begins_file);

}  // namespace laptime::inline io::inline trackers
