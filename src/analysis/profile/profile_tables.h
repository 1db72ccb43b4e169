#pragma once

#include "analysis/laps/summary.h"
#include "analysis/memory/memory_profile.h"
#include "analysis/profile/call_summary.h"
#include "analysis/profile/profile_summary.h"
#include "table/table.h"

namespace laptime::inline analysis::inline profile {

inline constexpr auto kPhaseKeys =
    std::to_array<std::string_view>({"data_loading", "optimizer", "backward", "communication", "forward", "other"});
inline constexpr std::array<std::string_view, kSampleStates> kStateKeys{"python_s", "native_s",  "system_s",
                                                                        "spin_s",   "waiting_s", "running_s"};

Table functions_table(const CallSummary& calls);
Table layers_table(const ProfileSummary& model, const MemoryProfile& memory);
Table operators_table(const ProfileSummary& model);
Table kernels_table(const ProfileSummary& model);
Table devices_table(const ProfileSummary& model);

Table hotspots_table(const ProfileSummary& model);

// What the figures from a framework's profiler lack.
std::vector<RecordedNote> profiler_caveats(const ProfileSummary& model);
inline constexpr std::string_view kCompiledLayersAreLost =
    "Under torch.compile, fused operators show as one compiled region, and the layers inside a graph are lost";

}  // namespace laptime::inline analysis::inline profile
