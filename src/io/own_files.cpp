#include "io/own_files.h"

#include <algorithm>
#include <array>
#include <span>
#include <string>

#include "base/text.h"
#include "format/step_tables.h"

namespace laptime::inline io {
namespace {

using std::string_view_literals::operator""sv;

constexpr std::size_t kHeadBytes = 1 << 16;

// What a file starts with, and what else it holds.
struct Signature {
  FileKind kind;
  std::string_view start;
  std::string_view first;
  std::string_view second;
};

constexpr std::string_view kTimeAxisLabel = "seconds since the recording began";
constexpr auto kSignatures = std::to_array<Signature>({
    {FileKind::kExport, "<!doctype html>", "<div class=\"laptime tex2jax_ignore"},
    {FileKind::kExport, "\x0a\x04\x68\x01\x50\x01"},  // the first packet of our Perfetto traces
    {FileKind::kExport, R"({"$schema":"https://www.speedscope.app)", R"("exporter":"laptime@)"},
    {FileKind::kExport, "\x89PNG", "tEXtSoftware\0laptime timeline"sv},
    {FileKind::kExport, "<?xml", "<svg", kTimeAxisLabel},
    {FileKind::kPlanPlot, "\x89PNG", "tEXtSoftware\0laptime plan"sv},
    {FileKind::kPlanPlot, "<?xml", "<dc:title>laptime plan<"},
    {FileKind::kPlanPlot, "%PDF", "/Creator (laptime plan)"},
    // JUmPER's layouts: a picture of 1,300 pixels at 130 dpi, a pickled plot, a session, tables as JSON, and the 2024
    // kernel's two files.
    {FileKind::kJumper, "\xff\xd8\xff\xe0\0\x10JFIF\0\1\1\1\0\x82\0\x82"sv, "\x05\x14\x03\x01"},
    {FileKind::kJumper, "\x80", "processed_data", kTimeAxisLabel},
    {FileKind::kJumper, "PK\3\4", "cell_history.csv", "manifest.json"},
    {FileKind::kJumper, R"({"version":"1.0","app":{"name":"laptime")"},
    {FileKind::kJumper, "[\n{\"time\":", R"(,"cpu_util_avg":)"},
    {FileKind::kJumper, "[\n{\"cell_index\":", R"(,"raw_cell":)"},
    {FileKind::kJumper, "[\n]\n"},
    {FileKind::kJumper, "[[[[[", "]]],["},
    {FileKind::kModel, "laptime-model\n"},
    {FileKind::kPlan, "{\n \"laptime_precision_plan\":"},
    {FileKind::kScript, R"("""A notebook's cells. )"},
    {FileKind::kScript, "#!/bin/sh\nset -e\n", "laptime's own tracer"},
});

// Some columns of each table, the first one first. Its others vary with the recording.
constexpr auto kTableSignatures = std::to_array<std::string_view>({
    "name,kind,source,status,start_s",
    "rank,host,worker,status,compute_s",
    "name,module,file,line,calls,self_s",
    "file,line,function,code,self_s",
    "symbol,library,operator,layer,spin",
    "name,type,model,forward_s,backward_s",
    "name,calls,self_s,total_s,device_self_s",
    "name,kind,operator,layer,phase,calls",
    "rank,name,start_s,wall_s,data_loading_s",
    "rank,index,name,kernels,kernel_s",
    "name,time_s,value,rank,pid",
});
constexpr auto kJumperTableSignatures = std::to_array<std::string_view>({
    "time,cpu_util_avg,io_read_count,cell_index",
    "cell_index,raw_cell,wallclock_start_time,cell_magics",
});

// A CSV file's first line, or the same from the notes that pandas leaves in a Parquet file's footer.
std::string columns_in(std::string_view content) {
  if (!content.starts_with("PAR1"))
    return std::string(content.substr(0, std::min(content.find_first_of("\r\n"), kHeadBytes)));
  constexpr std::string_view kKey = R"("field_name": ")";
  std::string_view notes = content.substr(std::min(content.rfind(R"({"index_columns": [])"), content.size()));
  std::string columns;
  for (std::size_t at = notes.find(kKey); at != std::string_view::npos; at = notes.find(kKey)) {
    notes.remove_prefix(at + kKey.size());
    columns.append(columns.empty() ? "" : ",").append(take_until(notes, '"'));
  }
  return columns;
}

// The samples have no column but these two for certain. The others end in a unit, or belong to an imported rank.
bool is_samples_table(std::string_view columns) {
  constexpr std::array kMarks{"cpu_cores"sv, "memory_bytes"sv, "_bytes_per_s"sv, ",rank0_"sv};
  const auto has = [&](std::string_view mark) { return holds_any(columns, {mark}); };
  return columns == "time_s,host" || (columns.starts_with("time_s,host,") && std::ranges::any_of(kMarks, has));
}

bool fits_any(const std::string& columns, std::span<const std::string_view> signatures) {
  const std::string enclosed = "," + columns + ",";
  return std::ranges::any_of(signatures, [&](std::string_view signature) {
    return columns.starts_with(signature.substr(0, signature.find(',') + 1)) &&
           std::ranges::all_of(split(signature, ','), [&](std::string_view name) {
             return holds_any(enclosed, {std::string(",").append(name).append(",")});
           });
  });
}

// Counters and the machine's metrics vary from one recording to the next.
bool is_varying_column(std::string_view name, bool of_samples) {
  constexpr std::array kEndings{"_s"sv,      "_bytes"sv,    "_cores"sv, "_busy"sv, "_w"sv,
                                "threads"sv, "processes"sv, "_wait"sv,  "_kills"sv};
  if (!of_samples)
    return holds_any(name, {"-faults", "-misses", "-clock", "-switches"}) ||
           lists("cycles instructions ipc flops", name);
  return name.starts_with("gpu") || name.starts_with("rank") || name.starts_with(kUserMetricPrefix) ||
         std::ranges::any_of(kEndings, [&](std::string_view ending) { return name.ends_with(ending); });
}

// One to which the user has added a column is the user's.
bool is_own_table(std::string_view content, std::string_view expected) {
  const std::string columns = columns_in(content);
  if (columns.empty() || columns == expected) return !columns.empty();
  const bool of_samples = is_samples_table(columns);
  const auto ours = split(expected, ',');
  return (of_samples || fits_any(columns, kTableSignatures)) &&
         std::ranges::all_of(split(columns, ','), [&](std::string_view name) {
           return std::ranges::count(ours, name) > 0 || is_varying_column(name, of_samples);
         });
}

// The 2024 kernel's list of cells, each with the time of its end: [["2024-05-17 10:31:02.123456","code"], …].
bool is_cell_list(std::string_view content) {
  constexpr std::string_view kShape = R"([["0000-00-00 00:00:00.000000",")";
  const auto fits = [](char shape, char c) { return shape == '0' ? c >= '0' && c <= '9' : c == shape; };
  return content == "[]" || std::ranges::equal(kShape, content.substr(0, kShape.size()), fits);
}

}  // namespace

bool is_own_file(std::string_view content, FileKind kind, std::string_view columns) {
  const auto matches = [&](const Signature& signature) {
    return signature.kind == kind && content.starts_with(signature.start) && holds_any(content, {signature.first}) &&
           holds_any(content, {signature.second});
  };
  return std::ranges::any_of(kSignatures, matches) || (kind == FileKind::kExport && is_own_table(content, columns)) ||
         (kind == FileKind::kJumper &&
          (fits_any(columns_in(content), kJumperTableSignatures) || is_cell_list(content)));
}

}  // namespace laptime::inline io
