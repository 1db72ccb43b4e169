#include "formats/jumper_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ctime>

#include "base/error.h"
#include "base/text.h"
#include "formats/text_table.h"

namespace laptime {
namespace {

constexpr double kGibibyte = 1 << 30;
constexpr double kLatestTime = 1e9 * 2;  // seconds that fit a recording's clock

Error invalid(const std::string& message) { return {Error::Kind::kInvalid, message}; }

struct Parsed {
  std::optional<TextTable> table;
  Json json;
};

Parsed parse(const InputFile& file) {
  const std::string text = to_utf8(file.bytes);
  if (!trim(text).starts_with('[') && !trim(text).starts_with('{')) {
    if (auto table = TextTable::from_csv(file.name, text, {"raw_cell", "cpu_util_avg", "io_read", "start_time"}))
      return {std::move(table), {}};
    throw invalid(fmt::format("{} is no export of JUmPER: {}; give its session, perfdata or cell history", file.name,
                              trim(text).empty() ? "it is empty" : "no header names raw_cell or cpu_util_avg"));
  }
  Json json = parse_json(file.name, text);
  if (json.is_array() && !json.empty() && json[0].is_object()) return {TextTable::from_records(file.name, json), {}};
  return {std::nullopt, std::move(json)};
}

Numbers times_in(const TextTable& table, std::string_view column) {
  Numbers times = table.numbers(column);
  for (std::size_t row = 0; row < times.size(); ++row) {
    if (std::isnan(times[row]) || std::abs(times[row]) >= kLatestTime) {
      throw invalid(fmt::format("{}: {} is missing or out of range; mend or remove the row", table.place(row), column));
    }
  }
  return times;
}

void read_history(const TextTable& table, JumperSession& session) {
  if (!session.cells.empty()) throw invalid(table.file() + " is a second cell history; import one session at a time");
  const Numbers starts = times_in(table, "start_time");
  const Numbers ends = times_in(table, "end_time");
  const Numbers indices = times_in(table, "cell_index");
  const std::vector<std::string> codes = table.texts("raw_cell");
  for (std::size_t row = 0; row < table.rows(); ++row) {
    if (ends[row] < starts[row])
      throw invalid(table.place(row) + ": the cell ends before it starts; mend or remove the row");
    session.cells.push_back({std::llround(indices[row]), codes[row], starts[row], ends[row]});
  }
  if (table.has("wallclock_start_time") && table.rows() > 0) {
    if (const double wall = table.numbers("wallclock_start_time")[0]; std::abs(wall) < 4e9)
      session.wall_minus_clock_s = wall - starts[0];
  }
  std::ranges::sort(session.cells, {}, &JumperCell::start);
}

class LevelBuilder {
 public:
  explicit LevelBuilder(JumperLevel& level) : level_(&level) {}

  void gauge(std::string name, Numbers values, double factor) { add({std::move(name)}, std::move(values), factor); }
  void total(std::string name, Numbers values, double factor = 1) {
    add({std::move(name), ColumnType::kRate, 1e-3}, std::move(values), factor);
  }

  void rate(std::string name, Numbers values, double factor = 1) {
    double sum = 0;
    for (std::size_t row = 0; row < values.size(); ++row) {
      if (!std::isnan(values[row])) values[row] = sum += values[row] * seconds_before(row, 0);
    }
    add({std::move(name), ColumnType::kRate, factor < 1 ? 1e-6 : 1e-3}, std::move(values), factor);
  }

  double seconds_before(std::size_t row, double at_first) const {
    return row == 0 ? at_first : level_->times[row] - level_->times[row - 1];
  }

 private:
  void add(Column column, Numbers values, double factor) {
    for (double& value : values) value *= factor;
    level_->columns.emplace_back(std::move(column), std::move(values));
  }

  JumperLevel* level_;
};

// Release 0.3 divided each lifetime counter by the time since the row before. Multiplied back, such a column never
// falls; true rates do. Only where the data can't tell does the order of the columns decide.
bool holds_lifetime_counters(const TextTable& table, const LevelBuilder& builder,
                             const std::vector<std::size_t>& order) {
  const Numbers calls = table.numbers("io_read_count");
  bool steady = calls.size() > 3;
  for (std::size_t row = 2; row < calls.size(); ++row) {
    const auto counter = [&](std::size_t at) { return calls[order[at]] * builder.seconds_before(at, 0); };
    steady &= counter(row) > 0 && counter(row) >= counter(row - 1) * 0.95;
  }
  const std::vector<std::string>& columns = table.columns();
  const auto after_time = std::ranges::find(columns, "time") + 1;
  if (after_time != columns.end() && (*after_time == "memory" || *after_time == "cpu_util_avg"))
    return *after_time == "memory";
  return steady;
}

std::string level_prefix_of(std::string_view file) {
  file = file.substr(file.rfind('/') + 1);
  for (const auto& [word, prefix] : {std::pair("system", "system_"), {"user", "user_"}, {"slurm", "job_"}}) {
    if (file.find(fmt::format("_{}.", word)) != std::string_view::npos) return prefix;
  }
  return "";
}

void read_perfdata(const TextTable& table, JumperSession& session) {
  const std::string prefix = level_prefix_of(table.file());
  const auto [entry, is_new] = session.levels.try_emplace(prefix);
  if (!is_new)
    throw invalid(table.file() +
                  " is a second table of its level; end the names in _process, _user, _system or _slurm");
  JumperLevel& level = entry->second;
  // A spreadsheet may have sorted the rows by something else.
  const Numbers times = times_in(table, "time");
  std::vector<std::size_t> order(times.size());
  for (std::size_t row = 0; row < order.size(); ++row) order[row] = row;
  std::ranges::sort(order, {}, [&](std::size_t row) { return times[row]; });
  const auto column = [&](std::string_view name) {
    const Numbers all = table.numbers(name);
    Numbers sorted;
    for (const std::size_t row : order) sorted.push_back(all[row]);
    return sorted;
  };
  level.times = column("time");
  if (const auto twice = std::ranges::adjacent_find(level.times); twice != level.times.end()) {
    throw invalid(fmt::format("{} has two rows at time {}; remove the copy, or save the times with all their digits",
                              table.file(), *twice));
  }
  LevelBuilder builder(level);

  int cores = 0;
  for (; table.has(fmt::format("cpu_util_{}", cores)); ++cores) {
    if (prefix == "system_")
      builder.rate(fmt::format("core{}_busy", cores), column(fmt::format("cpu_util_{}", cores)), 0.01);
  }
  if (prefix.empty() && !session.cpus && cores > 0) session.cpus = cores;
  if (const Figure count = cores > 0 ? Figure(cores) : session.cpus)
    builder.rate(prefix + "cpu_cores", column("cpu_util_avg"), *count / 100);
  builder.gauge(prefix + "memory_bytes", column("memory"), kGibibyte);

  const bool lifetime = holds_lifetime_counters(table, builder, order);
  if (lifetime) level.counters_late_s = 0.1;
  for (const auto& [theirs, ours] : {std::pair("io_read", "read_bytes_per_s"),
                                     {"io_write", "write_bytes_per_s"},
                                     {"io_read_count", "read_calls_per_s"},
                                     {"io_write_count", "write_calls_per_s"}}) {
    Numbers values = column(theirs);
    // The first row was divided by its own time.
    for (std::size_t row = 0; lifetime && row < values.size(); ++row)
      values[row] *= builder.seconds_before(row, level.times[0]);
    lifetime ? builder.total(prefix + ours, std::move(values)) : builder.rate(prefix + ours, std::move(values));
  }
  for (int gpu = 0; table.has(fmt::format("gpu_util_{}", gpu)); ++gpu) {
    builder.rate(fmt::format("gpu{}_busy", gpu), column(fmt::format("gpu_util_{}", gpu)), 0.01);
    builder.gauge(fmt::format("gpu{}_memory_bytes", gpu), column(fmt::format("gpu_mem_{}", gpu)), kGibibyte);
  }
}

void read_manifest(const Json& manifest, JumperSession& session) {
  const Json& monitor = manifest.at("monitor");
  const auto positive = [](const Json& holder, const char* key, double factor) {
    const Json value = holder.value(key, Json());
    return value.is_number() && value > 0 && value < 4e9 ? Figure(value.get<double>() * factor) : std::nullopt;
  };
  session.interval_s = positive(monitor, "interval", 1);
  session.cpus = positive(monitor, "num_cpus", 1);
  session.gpu_memory_bytes = positive(monitor, "gpu_memory", kGibibyte);
  const Json limits = monitor.value("memory_limits", Json::object());
  session.memory_bytes = positive(limits, limits.contains("slurm") ? "slurm" : "process", kGibibyte);
  if (monitor.value("gpu_name", Json()).is_string()) session.gpu_name = monitor["gpu_name"];
  const Figure wall = positive(monitor, "wallclock_start_time", 1);
  if (const Figure start = positive(monitor, "start_time", 1); wall && start)
    session.wall_minus_clock_s = *wall - *start;
}

// In the local time of a machine that we don't know, so ours has to do.
double parse_time_stamp(const std::string& text) {
  std::tm parts{.tm_isdst = -1};
  const char* rest = strptime(text.c_str(), "%Y-%m-%d %H:%M:%S", &parts);
  if (rest == nullptr)
    throw invalid(fmt::format("'{}' is no time of the form 2024-06-01 12:00:00", printable(truncate_utf8(text, 40))));
  return static_cast<double>(std::mktime(&parts)) + (*rest == '.' ? std::strtod(rest, nullptr) : 0);
}

// The 2024 kernel stamps a cell when it has ended. Its default period is 2 s, which must fit between two stamps.
double kernel_period(const Json& cells, const Numbers& stamps) {
  for (std::size_t cell = 1; cell < stamps.size(); ++cell) {
    if (2 * static_cast<double>(cells[cell].at(0).at(1).size()) > stamps[cell] - stamps[cell - 1] + 2) return 1;
  }
  return 2;
}

// Per cell a list of nodes, and for each [CPU per core then mean, max, min; GiB; read and write calls; read and
// written MiB; GPU use; GPU memory use]. CPU and memory are the host's.
void read_kernel_2024(const Json& cells, const Json& code, Figure interval, JumperSession& session) {
  if (!code.is_null() && code.size() != cells.size())
    throw invalid("the _code.json and the _perfdata.json hold different numbers of cells");
  Numbers stamps;
  for (const Json& entry : code) stamps.push_back(parse_time_stamp(entry.at(0)));
  const double period = interval.value_or(kernel_period(cells, stamps));
  session.interval_s = period;
  session.notes.push_back(
      fmt::format("the 2024 kernel stores no times, so its samples are taken to be {:g} s apart", period));

  Numbers times;
  std::map<std::string, Numbers> series;
  for (std::size_t cell = 0; cell < cells.size(); ++cell) {
    const Json& node = cells[cell].at(0);
    const std::size_t count = node.at(1).size();
    const double length = period * static_cast<double>(count);
    const double start =
        std::max(times.empty() ? 0 : times.back() + 1e-3, stamps.empty() ? 0 : stamps[cell] - stamps[0] + 1e6 - length);
    session.cells.push_back(
        {std::ssize(session.cells), code.is_null() ? "" : code[cell].at(1).get<std::string>(), start, start + length});
    // A row at the cell's start keeps the gap before it out of its first sample.
    for (std::size_t row = 0; row <= count; ++row) times.push_back(start + period * static_cast<double>(row));
    const auto take = [&](const std::string& name, const Json& values, bool is_counter) {
      Numbers& all = series[name];
      all.resize(times.size() - count, std::nan(""));
      for (const Json& value : values) all.push_back(value.get<double>());
      all.resize(times.size(), std::nan(""));
      if (count > 0) all[times.size() - count - 1] = is_counter ? all[times.size() - count] : 0;
    };
    for (std::size_t core = 0; core + 3 < node.at(0).size(); ++core)
      take(fmt::format("core{}_busy", core), node[0][core], false);
    for (std::size_t gpu = 0; gpu + 3 < node.at(6).size(); ++gpu)
      take(fmt::format("gpu{}_busy", gpu), node[6][gpu], false);
    session.cpus = static_cast<double>(node[0].size()) - 3;
    take("mean", node[0].at(node[0].size() - 3), false);
    for (const auto& [position, name] : {std::pair(1, "memory"),
                                         {2, "read_calls_per_s"},
                                         {3, "write_calls_per_s"},
                                         {4, "read_bytes_per_s"},
                                         {5, "write_bytes_per_s"}}) {
      take(name, node.at(position), true);
    }
  }
  if (!stamps.empty()) session.wall_minus_clock_s = stamps[0] - 1e6;
  session.levels[""].times = session.levels["system_"].times = times;
  LevelBuilder process(session.levels[""]);
  LevelBuilder system(session.levels["system_"]);
  for (auto& [name, values] : series) {
    values.resize(times.size(), std::nan(""));
    if (name == "mean") system.rate("system_cpu_cores", values, session.cpus.value_or(1) / 100);
    if (name == "memory") system.gauge("system_memory_bytes", values, kGibibyte);
    if (name.ends_with("_busy")) system.rate(name, values, 0.01);
    if (name.ends_with("_per_s")) process.total(name, values, name.ends_with("bytes_per_s") ? 1 << 20 : 1);
  }
}

}  // namespace

const Numbers* JumperLevel::find(std::string_view name) const {
  const auto found = std::ranges::find_if(columns, [&](const auto& entry) { return entry.first.name == name; });
  return found != columns.end() ? &found->second : nullptr;
}

JumperSession read_jumper(const std::vector<InputFile>& files, Figure interval_s) {
  JumperSession session;
  std::vector<TextTable> tables;
  Json kernel_cells;
  Json kernel_code;
  std::string current;
  try {
    for (const InputFile& file : files) {
      current = file.name;
      Parsed parsed = parse(file);
      if (parsed.table) {
        tables.push_back(std::move(*parsed.table));
      } else if (parsed.json.is_object()) {
        read_manifest(parsed.json, session);
      } else if (!parsed.json.empty()) {
        (parsed.json.at(0).at(0).is_string() ? kernel_code : kernel_cells) = std::move(parsed.json);
      }
    }
    if (!kernel_cells.is_null() && !tables.empty())
      throw invalid("these files are of two generations of JUmPER; import one session at a time");
    if (!kernel_cells.is_null()) read_kernel_2024(kernel_cells, kernel_code, interval_s, session);
  } catch (const Json::exception&) {
    throw invalid(current +
                  " is JSON, but not in a layout that JUmPER writes; give its session, perfdata or cell history");
  }
  for (const TextTable& table : tables)
    table.has("raw_cell") || table.has("start_time") ? read_history(table, session) : read_perfdata(table, session);
  std::erase_if(session.levels, [](const auto& level) { return level.second.times.empty(); });
  if (session.cells.empty() && session.levels.empty())
    throw invalid(current + " holds no cells and no samples; give the perfdata or cell history too");
  return session;
}

Frame read_jumper_table(const InputFile& file, bool is_history) {
  const Parsed parsed = parse(file);
  if (!parsed.table) throw invalid(file.name + " is no table; give a perfdata or cell-history file");
  const TextTable& table = *parsed.table;
  times_in(table, is_history ? "start_time" : "time");
  Frame frame;
  for (const std::string& name : table.columns()) {
    if (name != "raw_cell" && name != "cell_magics" && !name.empty()) {
      frame.push_back({name, table.numbers(name)});
    } else if (!name.empty()) {
      frame.push_back({name, each_its_own(table.texts(name))});
    }
  }
  return frame;
}

}  // namespace laptime
