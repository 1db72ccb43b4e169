// laptime-run NAME=VALUE... -- PROGRAM [ARG...]
//
// `laptime run` checks its arguments and then becomes this small program, because a child starts with its parent's
// peak memory. The names are monitor, output, interval, title, command_line, counters, track and python, and for each
// mode that is on, its name with its encoded options. With pid and perhaps duration_ns, there is no program to start.
#include <algorithm>
#include <exception>
#include <map>

#include "base/text.h"
#include "bin/attach.h"
#include "bin/closing_line.h"
#include "bin/supervisor.h"

int main(int count, char** values) {
  using namespace laptime;
  try {
    const std::vector<std::string> arguments(values + std::min(count, 1), values + count);
    const auto dashes = std::ranges::find(arguments, "--");
    std::map<std::string_view, std::string> settings;
    EncodedModes modes;
    for (std::string_view value : std::ranges::subrange(arguments.begin(), dashes)) {
      const std::string_view name = take_until(value, '=');
      const auto kind = mode_named(name);
      (kind ? modes[*kind] : settings[name]) = value;
    }
    if ((arguments.end() - dashes < 2 && !settings.contains("pid")) || !settings.contains("monitor")) {
      say("laptime-run is started by laptime itself; see `laptime run --help`");
      return 2;
    }
    SessionOptions options{
        .title = settings["title"], .monitor_program = settings["monitor"], .counters = settings["counters"]};
    if (settings.contains("output")) options.path = settings["output"];
    if (settings.contains("interval"))
      options.interval = checked_interval(std::strtod(settings["interval"].c_str(), nullptr));
    if (settings.contains("pid")) {
      options.attached = static_cast<pid_t>(parse_integer(settings["pid"]).value_or(0));
      record_running(options, settings["command_line"], parse_integer(settings["duration_ns"]));
      return 0;
    }
    supervise(options, {dashes + 1, arguments.end()}, settings["command_line"], modes,
              {settings["track"], settings["python"]});
  } catch (const std::exception& error) {
    say(error.what());
    return 2;
  }
}
