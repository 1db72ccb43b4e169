#pragma once

#include "collect/session/session.h"

namespace laptime::inline bin {

// Records `options.attached`, a process that is running already, until it ends, the time is up, or a signal comes. That
// process is not touched, so its figures come from the monitor's samples alone.
void record_running(SessionOptions options, const std::string& command_line, std::optional<Nanos> duration);

}  // namespace laptime::inline bin
