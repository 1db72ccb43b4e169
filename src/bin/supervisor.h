#pragma once

#include <map>
#include <string>
#include <vector>

#include "collect/modes/options.h"
#include "collect/session/session.h"

namespace laptime::inline bin {

using EncodedModes = std::map<ModeKind, std::string>;

// If the program has had no run in one of them, that Python makes one afterwards.
struct Trackers {
  std::string names;
  std::string python;
};

// Runs `command` as a child while recording it, and then ends this process as the command ended. If the recording
// can't be written, the command takes this process's place. Throws only before the command has started.
[[noreturn]] void supervise(SessionOptions options, std::vector<std::string> command, const std::string& command_line,
                            const EncodedModes& modes, const Trackers& trackers);

// Else a file of laptime's would get the number of a closed stream, and its messages. The command finds it closed.
void fill_closed_streams();

// `status` is as from wait().
std::string_view lap_status_of(int status);
void write_exit(Writer& writer, int status);

}  // namespace laptime::inline bin
