// What `laptime run` tells the user. Each is one line on stderr.
#pragma once

#include <string>

#include "laps/recorder.h"

namespace laptime {

void say(const std::string& message);

// For a job. The others may still be running, and reading all their files would keep its nodes waiting.
void say_own_part(const Seat& seat, const Recorder::Ended& ended, const std::string& path);
void say_summary(const std::string& path);

}  // namespace laptime
