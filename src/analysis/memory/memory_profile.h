// Which lines, stacks and parts of a model held the memory, from a profile's sampled allocations. All are estimates.
#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "analysis/memory/measured_peak.h"
#include "analysis/profile/sample_summary.h"
#include "format/memory_log.h"

namespace laptime::inline analysis::inline memory {

inline constexpr auto kHost = static_cast<std::size_t>(MemorySpace::kHost);
inline constexpr auto kGpu = static_cast<std::size_t>(MemorySpace::kGpu);
inline constexpr std::array<std::string_view, kMemorySpaces> kSpacePrefixes{"", "gpu_"};
inline constexpr std::array<std::string_view, kTensorRoles> kRoleKeys{"other",     "parameters",  "gradients",
                                                                      "optimizer", "activations", "kv_cache"};

struct LineBytes {
  double peak = 0;      // held at the program's peak
  double retained = 0;  // still held at the end
  double allocated = 0;
  double highest = 0;            // held at its own peak
  double variance = 0;           // of that, from sampling
  std::vector<double> timeline;  // at the highest moment of each of the profile's equal steps
};

// What it allocates includes the libraries that it calls, but not the user's other functions.
struct MemoryLine {
  CallFrame code;
  std::array<LineBytes, kMemorySpaces> held;
  // Of its largest allocations: the user's lines that have led to it, the innermost first, and whether they are a
  // model's results.
  std::vector<CallFrame> callers;
  bool makes_activations = false;
};

// The host's memory, or that of all GPUs.
struct MemoryPeak {
  bool is_known = false;
  double bytes = 0;   // as measured; the lines and the next two add up to it
  double before = 0;  // held since before the profile
  double unattributed = 0;
  Nanos time = 0;
  // The stacks of all sampled blocks at that moment, with bytes in the place of times.
  CallTree stacks{kThreadGroups};
  // By role: at the peak, where they add up to it, and the most that each had at any time.
  std::array<double, kTensorRoles> parts{};
  std::array<double, kTensorRoles> highest_parts{};
  std::vector<double> timeline;  // of all that was measured
};

// Its lines point into its own frames, so move it and do not copy it.
struct MemoryProfile {
  std::array<MemoryPeak, kMemorySpaces> peaks;
  std::vector<MemoryLine> lines;  // most at the peak first
  CallTree frames;
  SourceFiles files;
  Window time;  // of the timelines
  bool has_tensors = false;
  // By a layer's label, with the layers inside it, at the moment when the activations were at their highest.
  std::map<std::string, double> layer_activations;
  std::vector<std::string> layers_in_order;

  bool empty() const { return !peaks[kHost].is_known; }
};

MemoryProfile summarize_memory(const Recording& recording, const MeasuredLaps& laps, const Window& window = {});

}  // namespace laptime::inline analysis::inline memory
