// What a file says about itself: who wrote it, and what columns its tables have.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/identity.h"

namespace laptime::inline format {

enum class ColumnType : std::uint8_t {
  kInteger,
  kText,
  kRate,     // a running total, whose slope over time is what the column's name says
  kUnknown,  // from a later laptime; skipped
};

struct Column {
  std::string name;
  ColumnType type = ColumnType::kInteger;
  double scale = 1;  // a stored integer times this is in the unit of the name
};

// Every table also has a time for each row, which is not listed.
struct Schema {
  std::string table;
  std::vector<Column> columns;

  std::optional<std::size_t> find(std::string_view name) const;
};

inline constexpr std::size_t kMostColumns = 16'384;

namespace role {
inline constexpr std::string_view kOwner = "owner";             // began the recording, and ends it
inline constexpr std::string_view kMonitor = "monitor";         // samples one host
inline constexpr std::string_view kProcess = "process";         // joined to record its laps
inline constexpr std::string_view kTracer = "tracer";           // holds the calls of one host's processes
inline constexpr std::string_view kImportedTrace = "profiler";  // holds one process's imported operators and kernels
inline constexpr std::string_view kSampler = "sampler";         // holds one process's part in one profile
}  // namespace role

struct WriterInfo {
  std::string role;
  ProcessIdentity process;
  std::optional<std::int64_t> rank;
  // One instant on both clocks.
  Nanos monotonic_anchor = 0;
  Nanos wall_anchor = 0;
  std::string launcher;  // that gave the rank
  // How far off the wall clock may be, where a time service keeps it.
  std::optional<Nanos> wall_error;

  static WriterInfo of_this_process(std::string_view role);
};

struct NumberedSchema {
  std::uint64_t id = 0;
  Schema schema;
};

std::string encode_definition(const WriterInfo& writer);
std::string encode_definition(std::uint64_t id, const Schema& schema);
std::optional<WriterInfo> decode_writer(std::string_view text);
std::optional<NumberedSchema> decode_schema(std::string_view text);

}  // namespace laptime::inline format
