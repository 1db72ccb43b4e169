// Where the time went by line, from a profile where there is one, and elsewhere from the monitor's stacks.
#pragma once

#include "analysis/memory/memory_profile.h"
#include "analysis/profile/profile_summary.h"
#include "table/table.h"

namespace laptime::inline analysis::inline stacks {

// By file and line.
using LineGrowth = std::map<std::pair<std::string, std::int64_t>, std::int64_t>;

struct MonitoredLines {
  ProfileSummary outside_profiles;  // which has only samples
  std::int64_t torn = 0;
  LineGrowth growth_bytes;  // during profiles too
};

// With `whole`, profiled stretches are not left out.
MonitoredLines summarize_monitored(const Recording& recording, const Window& window = {}, bool whole = false);

struct LineFigures {
  const LineUse* use = nullptr;
  const SourceFile* file = nullptr;
  StateTimes self{};
  Nanos total = 0;
  double share = 0;  // of all the lines' self time
  bool is_profiled = false;
  std::optional<std::int64_t> growth_bytes;  // empty if no monitor has sampled it
};

// Most self time first. They point into both summaries.
std::vector<LineFigures> join_lines(const SampleSummary& profile, const MonitoredLines& monitored);

// With a profile's allocations it also has the lines that took no time, and rows for the memory that is on no line.
Table lines_table(const SampleSummary& profile, const MonitoredLines& monitored, const MemoryProfile& memory);

}  // namespace laptime::inline analysis::inline stacks
