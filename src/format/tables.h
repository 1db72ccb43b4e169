// The tables that laptime writes today. docs/format.md says what each column means.
#pragma once

#include <string_view>

#include "format/definitions.h"

namespace laptime::inline format {

namespace tables {

inline constexpr std::string_view kSamples = "samples";  // its columns depend on the machine
// For each slot N of the monitor, the columns of RankColumn.
inline constexpr std::string_view kRankSamples = "rank_samples";

const Schema& start();
const Schema& exit();
const Schema& limits();
const Schema& lap_begins();
// With one more column, which says whether other work may run on the thread while the region is open.
const Schema& region_begins();
const Schema& lap_ends();
// With one more column, for the few laps whose CPU time and I/O are estimates.
const Schema& estimated_lap_ends();
// For imported laps, whose figures come from samples.
const Schema& sampled_lap_ends();
// For the lap of a process that was running already. The reader takes its figures from the samples.
const Schema& monitored_lap_ends();
const Schema& lap_counters();
const Schema& lap_cores();
const Schema& lap_gpu_work();
const Schema& lap_gpu_queues();
// Describes the columns of imported samples.
const Schema& metrics();
const Schema& traces();
const Schema& tracks();
const Schema& functions();
const Schema& sources();
const Schema& calls();
const Schema& texts();
const Schema& host_threads();
const Schema& host_spans();
const Schema& span_counters();
const Schema& devices();
const Schema& device_work();
const Schema& work_counters();
const Schema& profiles();
const Schema& profile_ends();
const Schema& profile_totals();
const Schema& stack_frames();
const Schema& stack_samples();
const Schema& garbage_collections();
const Schema& process_ends();
const Schema& rank_begins();
const Schema& rank_ends();
const Schema& job_size();
const Schema& tasks();
const Schema& round_trips();
const Schema& benchmarks();
const Schema& gpus();
const Schema& gpu_users();
const Schema& notes();
const Schema& dropped();
const Schema& files();
const Schema& closed();

}  // namespace tables

// All but the first two are about the rank's main thread.
enum class RankColumn : std::uint8_t { kCpu, kMemory, kRunning, kWaitingLooks, kBlockedLooks };
inline constexpr std::size_t kRankColumns = 5;
Column rank_column(std::size_t slot, RankColumn column);
Schema rank_samples_schema(std::size_t slots);

// In the `function` column of `calls`, an entry is the function's number, negated if it only resumes. An exit is null.
inline constexpr std::int32_t kEndOfTrack = 0;  // every open call ends
inline constexpr std::int32_t kMostFunctions = 1 << 24;

namespace lap_kind {
inline constexpr std::string_view kCell = "cell";
inline constexpr std::string_view kRegion = "region";
inline constexpr std::string_view kCommand = "command";
inline constexpr std::string_view kTotal = "total";  // spans a recording that has no command
}  // namespace lap_kind

inline constexpr std::string_view kLostName = "(name lost)";  // of what a damaged recording defines no more

namespace lap_status {
inline constexpr std::string_view kOk = "ok";
inline constexpr std::string_view kError = "error";
inline constexpr std::string_view kInterrupted = "interrupted";
inline constexpr std::string_view kDied = "died";
inline constexpr std::string_view kRunning = "running";

inline bool is_failure(std::optional<std::string_view> status) { return status == kDied || status == kError; }
}  // namespace lap_status

}  // namespace laptime::inline format
