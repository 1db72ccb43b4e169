#include "format/definitions.h"

#include <sys/timex.h>

#include <algorithm>
#include <array>

#include "base/json.h"
#include "base/launcher.h"
#include "format/largest_time.h"

namespace laptime::inline format {
namespace {

constexpr std::size_t kLargestDefinition = std::size_t{2} << 20;
constexpr auto kTypeNames = std::to_array<std::string_view>({"integer", "text", "rate"});

template <typename Result, typename Convert>
std::optional<Result> decode(std::string_view text, const Convert& convert) {
  if (text.size() > kLargestDefinition) return std::nullopt;
  try {
    Json object = Json::parse(text);
    // Its own numbers are whole, and a fraction may fit no integer. As null it fails only where the key is read.
    std::replace_if(object.begin(), object.end(), [](const Json& value) { return value.is_number_float(); }, Json());
    return convert(object);
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

std::optional<Nanos> wall_clock_error() {
  timex state{};
  const int result = adjtimex(&state);
  if (result < 0 || result == TIME_ERROR) return std::nullopt;
  return state.maxerror * kMicrosecond;
}

Column decode_column(const Json& column) {
  const auto type = std::ranges::find(kTypeNames, column.at("type").get<std::string>()) - kTypeNames.begin();
  return {column.at("name").get<std::string>(), static_cast<ColumnType>(type), column.value("scale", 1.0)};
}

}  // namespace

std::optional<std::size_t> Schema::find(std::string_view name) const {
  const auto found = std::ranges::find(columns, name, &Column::name);
  if (found == columns.end()) return std::nullopt;
  return static_cast<std::size_t>(found - columns.begin());
}

WriterInfo WriterInfo::of_this_process(std::string_view role) {
  WriterInfo info{.role = std::string(role),
                  .process = ProcessIdentity::of_this_process(),
                  .monotonic_anchor = monotonic_now(),
                  .wall_anchor = wall_now()};
  if (role == role::kMonitor) info.wall_error = wall_clock_error();
  // Those two serve all of a host's ranks.
  if (const auto member = own_membership(); member && role != role::kMonitor && role != role::kTracer) {
    info.rank = member->rank;
    info.launcher = member->launcher;
  }
  return info;
}

std::string encode_definition(const WriterInfo& writer) {
  Json object{{"laptime", LAPTIME_VERSION},
              {"role", writer.role},
              {"host", writer.process.host},
              {"boot_id", writer.process.boot_id},
              {"pid_namespace", writer.process.pid_namespace},
              {"pid", writer.process.pid},
              {"start_ticks", writer.process.start_ticks},
              {"monotonic_ns", writer.monotonic_anchor},
              {"wall_ns", writer.wall_anchor}};
  if (writer.rank) object["rank"] = *writer.rank;
  if (!writer.launcher.empty()) object["launcher"] = writer.launcher;
  if (writer.process.time_namespace != 0) object["time_namespace"] = writer.process.time_namespace;
  if (writer.wall_error) object["wall_error_ns"] = *writer.wall_error;
  return dump(object);
}

std::string encode_definition(std::uint64_t id, const Schema& schema) {
  Json columns = Json::array();
  for (const Column& column : schema.columns) {
    columns.push_back({{"name", column.name}, {"type", kTypeNames.at(static_cast<std::size_t>(column.type))}});
    if (column.scale != 1) columns.back()["scale"] = column.scale;
  }
  return dump({{"id", id}, {"table", schema.table}, {"columns", columns}});
}

std::optional<WriterInfo> decode_writer(std::string_view text) {
  return decode<WriterInfo>(text, [](const Json& object) {
    WriterInfo writer;
    object.at("role").get_to(writer.role);
    object.at("host").get_to(writer.process.host);
    object.at("boot_id").get_to(writer.process.boot_id);
    object.at("pid_namespace").get_to(writer.process.pid_namespace);
    object.at("pid").get_to(writer.process.pid);
    object.at("start_ticks").get_to(writer.process.start_ticks);
    writer.monotonic_anchor = clamped(object.at("monotonic_ns").get<Nanos>());
    object.at("wall_ns").get_to(writer.wall_anchor);
    if (object.contains("rank")) writer.rank = object.at("rank").get<std::int64_t>();
    if (object.contains("wall_error_ns")) writer.wall_error = object.at("wall_error_ns").get<Nanos>();
    writer.launcher = object.value("launcher", "");
    writer.process.time_namespace = object.value("time_namespace", std::int64_t{0});
    return writer;
  });
}

std::optional<NumberedSchema> decode_schema(std::string_view text) {
  return decode<NumberedSchema>(text, [](const Json& object) -> std::optional<NumberedSchema> {
    if (object.at("columns").size() > kMostColumns) return std::nullopt;
    NumberedSchema result{object.at("id").get<std::uint64_t>(), {object.at("table").get<std::string>(), {}}};
    for (const Json& column : object.at("columns")) result.schema.columns.push_back(decode_column(column));
    return result;
  });
}

}  // namespace laptime::inline format
