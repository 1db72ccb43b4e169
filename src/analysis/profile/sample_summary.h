// What a profile's samples say: by state, native symbol, source line and stack. Times are summed over threads.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "analysis/profile/sample_shortfall.h"
#include "analysis/profile/watched_samples.h"
#include "store/sample_attribution.h"
#include "store/sources.h"
#include "store/window.h"

namespace laptime::inline analysis::inline profile {

using StateTimes = std::array<Nanos, kSampleStates>;
Nanos sum_of(const StateTimes& times);

// Machine code in one place. The kernel's and waiting have no symbol and no library.
struct Hotspot {
  OperatorContext context;
  SampleState state = SampleState::kNative;
  TextId symbol = 0;
  TextId library = 0;

  auto operator<=>(const Hotspot&) const = default;
};

// Its short symbol, or else what is known of it.
std::string label_of(const Hotspot& hotspot, const TextPool& texts);

// Self time includes the libraries that the line calls, but not the user's other functions.
struct LineUse {
  CallFrame code;
  StateTimes self{};
  Nanos total = 0;
};

struct SourceFile {
  std::string name;  // a cell's, such as "In[3]", or else the file's
  std::string code;
  bool is_cell = false;

  // Without the space around it. Empty if there is no such line.
  std::string_view line(std::optional<std::int64_t> wanted) const;
};

// By the file of a frame.
using SourceFiles = std::map<std::optional<std::string_view>, SourceFile>;
// As it was stored last by that time.
SourceFile source_file(const Sources& sources, std::optional<std::string_view> file, Nanos time);

struct SampleSummary {
  std::set<std::string> sources;  // of the alarms; empty if nothing was profiled
  std::int64_t samples = 0;
  std::int64_t threads = 0;
  std::int64_t processes = 0;
  StateTimes times{};
  Nanos guessed = 0;
  std::optional<Nanos> unsampled;  // the CPU time of the program and its descendants, less that in the samples
  std::optional<Nanos> overhead;   // of the profiles that lie in the window as a whole
  std::set<std::string> notes;

  // Of Python's frames. Only the user's have lines, since a library's functions are taken whole.
  CallTree stacks{kThreadGroups};
  std::map<std::pair<NodeId, Hotspot>, SampleCount> leaves;  // by node
  std::vector<std::pair<Hotspot, SampleCount>> hotspots;     // user code only, most time first
  std::vector<LineUse> lines;                                // the user's, most self time first
  SourceFiles files;                                         // by the file of each of those lines

  // The same stacks with their native callers, and each leaf's parts by their node in this tree. A process without
  // native callers adds nothing to either.
  CallTree mixed_stacks{kThreadGroups};
  std::map<std::pair<NodeId, Hotspot>, std::map<NodeId, SampleCount>> mixed_leaves;
};

// Takes one process after the other.
class SampleTally {
 public:
  // `ids` gives the summary's number for each of the log's texts.
  void add(const ProcessTrace& log, std::span<const SampleContext> contexts, std::span<const TextId> ids,
           bool is_main_process);
  // With `has_main_process`, the oldest that has run the user's code is that.
  void add(const WatchedSamples& watched, TextPool& texts, bool has_main_process);
  // Adds the monitor's samples of the processes that have worked during a profile without joining it.
  void add_outsiders(const Recording& recording, const Window& window, TextPool& texts);
  // After `add` for the same process.
  void add_facts(const Stream& stream, Nanos from, Nanos to);
  SampleSummary finish(const Recording& recording, const TextPool& texts, const Window& window) &&;

 private:
  void sum_up_lines(const TextPool& texts);
  void find_sources(const Recording& recording, const Window& window);

  SampleSummary summary_;
  SampleShortfall shortfall_;
  Nanos last_process_cpu_ = 0;
  Nanos watched_cpu_ = 0;
  std::set<std::pair<std::int64_t, std::int64_t>> threads_;
  std::set<std::int64_t> processes_;
};

}  // namespace laptime::inline analysis::inline profile
