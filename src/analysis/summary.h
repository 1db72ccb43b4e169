#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/death.h"
#include "analysis/laps.h"

namespace laptime {

struct Header {
  std::string path;
  std::string title;
  std::string host;
  Nanos started_wall = 0;
  bool live = false;
  bool imported = false;
  Figure interval_s;
};

// Why something is unknown.
struct RecordedNote {
  std::string topic;
  std::string detail;
  std::string remedy;
  bool fault = false;
};

// All that a report shows. Its laps point into the recording, which must outlive it.
struct Summary {
  Header header;
  std::optional<std::int64_t> exit_code;
  std::optional<std::int64_t> exit_signal;
  Figure cpus;
  Figure memory_limit_bytes;
  std::string cpus_source;
  std::string memory_source;
  Measures total;
  std::optional<std::string_view> status;
  std::vector<Lap> laps;
  std::vector<Lap> ranks;  // the whole of each
  std::vector<RecordedGpu> gpus;
  std::vector<std::string> energy_sources;
  std::vector<RecordedNote> notes;
  std::optional<Death> death;
  Losses lost;
};

Summary summarize(const Recording& recording);
Summary summarize(Recording&& recording) = delete;

}  // namespace laptime
