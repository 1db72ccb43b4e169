// XSpace messages for TensorBoard's profile plugin, XProf. It makes its tables from the names of events and stats, so
// these follow TensorFlow's, and the recorded names are what the timeline displays.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <deque>
#include <filesystem>
#include <map>
#include <set>
#include <tuple>

#include "analysis/attribution.h"
#include "analysis/lap_lanes.h"
#include "analysis/model_summary.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "formats/output_file.h"
#include "formats/protobuf.h"
#include "formats/trace_export.h"
#include "formats/xplane_fields.h"

namespace laptime {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLongestCellCode = 4000;
constexpr std::size_t kLongestFileName = 100;
constexpr std::size_t kLargestExport = INT32_MAX;  // as for any protobuf
constexpr std::int64_t kPicosPerNano = 1000;
constexpr Nanos kLongestTrace = kSecond * 3600 * 24 * 100;  // its picoseconds must fit 63 bits

bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_alphanumeric(char c) { return is_lower(c) || is_upper(c) || is_digit(c); }

// With one underscore for each run of other characters between the allowed ones.
std::string plain_name(std::string_view name, std::string_view also_allowed, std::string_view if_empty) {
  std::string result;
  bool skipped = false;
  for (const char c : name) {
    const bool is_allowed = is_alphanumeric(c) || c == '_' || also_allowed.find(c) != std::string_view::npos;
    if (is_allowed && skipped && !result.empty()) result += '_';
    if (is_allowed) result += c;
    skipped = !is_allowed;
  }
  return result.empty() ? std::string(if_empty) : result;
}

// XProf takes a type for TensorFlow's if it begins with a capital, for JAX's if it has none, and else for no type.
std::string operator_type(std::string_view name) {
  std::string type = plain_name(name, "", "Unnamed");
  if (is_digit(type[0])) type.insert(0, "_");
  if (is_lower(type[0]) && std::ranges::any_of(type, is_upper)) type[0] = static_cast<char>(type[0] - 'a' + 'A');
  return type;
}

// Such as "gradients/Net_0/Linear_0/aten_mm:aten_mm". XProf splits it at the first colon.
std::string operator_path(std::string_view name, const LayerTree& tree, LayerId layer, Phase phase) {
  const std::string type = operator_type(name);
  std::string path = type;
  for (; layer != 0; layer = tree.layers()[layer].parent)
    path.insert(0, plain_name(tree.layers()[layer].name.empty() ? tree.layers()[layer].type : tree.layers()[layer].name,
                              ".-", "layer") +
                       '/');
  if (phase == Phase::kBackward) path.insert(0, "gradients/");
  if (!is_alphanumeric(path[0])) path.insert(0, ".");  // the only other character that may come first
  return path + ':' + type;
}

// XProf would count "nccl:all_reduce", or a cell named "try:", among the operators.
std::string no_operator_path(std::string_view name) {
  std::string result(name);
  if (std::ranges::count(name, ':') == 1) std::ranges::replace(result, ':', ' ');
  return result;
}

class Plane {
 public:
  struct Line {
    ProtoMessage message;
    Nanos end = 0;  // of its latest event
  };

  Plane(std::int64_t id, std::string_view name, const Window& window) : window_(window) {
    message_.integer(xplane::plane::kId, id).text(xplane::plane::kName, name);
  }

  // The logs of one thread's cells share a line. Logs that overlap can't, since a line's events must nest.
  Line& line_from(Nanos start, std::int64_t pid, std::int64_t id, std::string_view name, std::int32_t number = 0) {
    Line*& line = latest_lines_[{pid, id}];
    if (line == nullptr || line->end > window_.clamp(start)) line = &add_line(name, number);
    return *line;
  }

  // XProf labels a stream by its line's number, and sorts threads by it.
  Line& add_line(std::string_view name, std::int64_t number = 0) {
    if (line_numbers_.contains(number)) number = *line_numbers_.rbegin() + 2;  // the import drops a thread's lowest bit
    line_numbers_.insert(number);
    Line& line = lines_.emplace_back();
    line.message.integer(xplane::line::kId, number).text(xplane::line::kName, valid_utf8(name));
    return line;
  }

  // Stats go to the next event, or else to the plane itself.
  void add_integer(std::string_view name, std::int64_t value) { add_stat(name).integer(xplane::stat::kSigned, value); }
  void add_unsigned(std::string_view name, std::uint64_t value) {
    add_stat(name).integer(xplane::stat::kUnsigned, value);
  }
  void add_real(std::string_view name, double value) { add_stat(name).real(xplane::stat::kReal, value); }
  void add_text(std::string_view name, std::string_view text) {
    if (!text.empty()) add_stat(name).integer(xplane::stat::kReference, stat_names_.add(text));
  }

  void add_event(Line& line, std::string name, std::string_view shown, Nanos start, Nanos end,
                 std::int64_t picos_less = 0) {
    start = window_.clamp(start);
    end = window_.clamp(end);
    if (end - window_.from > kLongestTrace)
      throw invalid("TensorBoard cannot show more than 100 days at once; export a shorter stretch");
    const auto id = event_names_.try_emplace({std::move(name), std::string(shown)}, event_names_.size() + 1).first;
    event_.clear()
        .integer(xplane::event::kMetadata, id->second)
        .integer(xplane::event::kOffset, (start - window_.from) * kPicosPerNano)
        .integer(xplane::event::kDuration, std::max<std::int64_t>((end - start) * kPicosPerNano - picos_less, 0));
    move_stats(event_, xplane::event::kStat);
    line.message.message(xplane::line::kEvent, event_);
    line.end = std::max(line.end, end);
  }

  void move_to(std::string& space) {
    move_stats(message_, xplane::plane::kStat);
    for (; !lines_.empty(); lines_.pop_front()) message_.message(xplane::plane::kLine, lines_.front().message);
    for (const auto& [names, id] : event_names_)
      add_metadata(xplane::plane::kEventMetadata, id, names.first, names.second);
    for (TextId id = 1; id < stat_names_.size(); ++id)
      add_metadata(xplane::plane::kStatMetadata, id, stat_names_[id], stat_names_[id]);
    std::exchange(message_, {}).append_as_field(space, xplane::space::kPlane);
  }

 private:
  ProtoMessage& add_stat(std::string_view name) {
    return stats_.emplace_back().integer(xplane::stat::kMetadata, stat_names_.add(name));
  }

  void move_stats(ProtoMessage& owner, std::uint32_t field) {
    for (const ProtoMessage& stat : stats_) owner.message(field, stat);
    stats_.clear();
  }

  void add_metadata(std::uint32_t field, std::size_t id, std::string_view name, std::string_view shown) {
    namespace metadata = xplane::metadata;
    ProtoMessage value;
    value.integer(metadata::kId, id).text(metadata::kName, valid_utf8(name));
    if (shown != name) value.text(metadata::kDisplayName, valid_utf8(shown));
    message_.message(field, ProtoMessage().integer(metadata::kKey, id).message(metadata::kValue, value));
  }

  Window window_;
  ProtoMessage message_;
  std::deque<Line> lines_;
  std::set<std::int64_t> line_numbers_;
  std::map<std::pair<std::int64_t, std::int64_t>, Line*> latest_lines_;
  std::map<std::pair<std::string, std::string>, std::size_t> event_names_;  // by name and displayed name
  TextPool stat_names_;                                                     // and the stats' texts
  std::vector<ProtoMessage> stats_;
  ProtoMessage event_;
};

// The planes of one host or rank.
struct Space {
  explicit Space(const Window& window) : host(0, "/host:CPU", window) {}

  Plane host;
  std::map<int, Plane> devices;
  std::map<std::int64_t, std::string> device_names;
  std::int64_t next_id = 1;  // the logs' own links may repeat from one log to the next
  std::int64_t steps = 0;
  bool has_content = false;
};

class LogWriter {
 public:
  LogWriter(const TraceSource& source, const Stream& stream, Space& space)
      : window_(source.window),
        offset_(source.recording->since_start(stream, 0)),
        pid_(stream.writer().process.pid),
        space_(&space),
        log_(read_operator_log(*source.recording, stream, {})),
        places_(attribute(log_, layers_)),
        first_id_(space.next_id) {
    space.next_id = id_of(log_.spans.size() + log_.work.size());
  }

  void write() {
    for (SpanIndex index = 0; index < log_.spans.size(); ++index) {
      if (log_.spans[index].kind == SpanKind::kStep && is_shown(index)) steps_[log_.spans[index].start] = index;
    }
    write_spans();
    write_work();
  }

 private:
  std::int64_t id_of(std::size_t index) const { return first_id_ + static_cast<std::int64_t>(index); }

  // What only touches the window would count as a call.
  bool is_inside(Nanos start, Nanos end) const {
    return start == end ? window_.overlaps(start + offset_, end + offset_)
                        : window_.clamp(start + offset_) < window_.clamp(end + offset_);
  }

  bool is_shown(SpanIndex index) const { return is_inside(log_.spans[index].start, places_.spans[index].end); }

  const std::string& path_of(TextId name, LayerId layer, Phase phase) {
    std::string& path = paths_[{name, layer, phase}];
    // Work without an operator's path would count as idle time.
    if (path.empty()) path = operator_path(name != 0 ? log_.texts[name] : "NoOperator", layers_, layer, phase);
    return path;
  }

  void add_place(Plane& plane, LayerId layer, Phase phase) const {
    plane.add_text("layer", layers_.label(layer));
    if (phase != Phase::kOther) plane.add_text("phase", kPhaseNames.at(static_cast<std::size_t>(phase)));
  }

  void write_spans() {
    // XProf loses an operator that ends together with the one around it, so the inner one ends a picosecond sooner.
    std::vector<std::uint32_t> picos_less(log_.spans.size());
    std::map<std::uint16_t, Plane::Line*> lines;
    for (SpanIndex index = 0; index < log_.spans.size(); ++index) {
      const HostSpan& span = log_.spans[index];
      const SpanPlace& place = places_.spans[index];
      const Nanos end = window_.clamp(place.end + offset_);
      if (place.parent != kNoSpan && end == window_.clamp(places_.spans[place.parent].end + offset_))
        picos_less[index] = picos_less[place.parent] + (span.kind == SpanKind::kOperator ? 1 : 0);
      if (!is_shown(index) || repeats_parent(log_, places_, index)) continue;
      Plane::Line*& line = lines[span.thread];
      if (line == nullptr) line = &thread_line(span);
      add_span_stats(index);
      space_->host.add_event(*line, event_name(index), log_.texts[span.name], span.start + offset_, end,
                             picos_less[index]);
      space_->has_content = true;
    }
  }

  Plane::Line& thread_line(const HostSpan& first) {
    const HostThread& thread = log_.threads[first.thread];
    return space_->host.line_from(
        first.start + offset_, thread.pid, thread.id,
        thread.name != 0 ? std::string(log_.texts[thread.name]) : fmt::format("thread {}", thread.id));
  }

  std::string event_name(SpanIndex index) {
    const HostSpan& span = log_.spans[index];
    const SpanPlace& place = places_.spans[index];
    std::string_view name = log_.texts[span.name];
    if (span.kind == SpanKind::kOperator) return path_of(span.name, place.layer, place.phase);
    if (span.kind == SpanKind::kStep) return no_operator_path(take_until(name, '#'));  // XProf appends the number
    const bool begins_phase = place.parent == kNoSpan || places_.spans[place.parent].phase != place.phase;
    if (place.phase == Phase::kDataLoading && begins_phase) return "IteratorGetNext";  // which counts as input time
    return no_operator_path(name);
  }

  void add_span_stats(SpanIndex index) {
    const HostSpan& span = log_.spans[index];
    const SpanPlace& place = places_.spans[index];
    Plane& host = space_->host;
    add_place(host, place.layer, place.phase);
    if (span.inputs != 0) host.add_text("shape", fmt::format("({})", log_.texts[span.inputs]));
    if (span.kind == SpanKind::kLaunch) host.add_integer("correlation_id", id_of(index));
    // A step is a root, and the producer of what other threads begin during it, such as the backward pass.
    if (span.kind == SpanKind::kStep) {
      std::string_view number = log_.texts[span.name];
      take_until(number, '#');
      host.add_integer("step_num", parse_integer(number).value_or(space_->steps++));
      host.add_integer("_r", 1);
      host.add_integer("_pt", 0);
      host.add_integer("_p", id_of(index));
    } else if (const SpanIndex step = place.parent == kNoSpan ? step_at(span.start) : kNoSpan; step != kNoSpan) {
      host.add_integer("_ct", 0);
      host.add_integer("_c", id_of(step));
    }
  }

  SpanIndex step_at(Nanos time) const {
    const auto after = steps_.upper_bound(time);
    if (after == steps_.begin()) return kNoSpan;
    const SpanIndex step = std::prev(after)->second;
    return time < places_.spans[step].end ? step : kNoSpan;
  }

  Plane& device_plane(int device) {
    return space_->devices.try_emplace(device, device, fmt::format("/device:GPU:{}", device), window_).first->second;
  }

  void write_work() {
    std::map<std::pair<int, int>, Plane::Line*> lines;
    for (std::size_t index = 0; index < log_.work.size(); ++index) {
      const DeviceWork& work = log_.work[index];
      if (work.kind == WorkKind::kCountedKernel || !is_inside(work.start, work.end())) continue;
      Plane& plane = device_plane(work.device);
      Plane::Line*& line = lines[{work.device, work.stream}];
      if (line == nullptr) {
        const std::string title = fmt::format("Stream #{}", work.stream);
        line = &plane.line_from(work.start + offset_, pid_, work.stream, title, work.stream);
      }
      add_work_stats(plane, index);
      std::string name(log_.texts[work.name]);
      // XProf tells a copy's direction from "MemcpyHtoD".
      if (name.starts_with("Memcpy ")) name.erase(name.find(' '), 1);
      plane.add_event(*line, std::move(name), log_.texts[work.name], work.start + offset_, work.end() + offset_);
      space_->has_content = true;
    }
    for (const auto& [device, name] : log_.device_names) space_->device_names[device] = log_.texts[name];
  }

  void add_work_stats(Plane& plane, std::size_t index) {
    const DeviceWork& work = log_.work[index];
    const WorkPlace& place = places_.work[index];
    // Only work with an id counts towards a step.
    plane.add_integer("correlation_id", id_of(place.launch != kNoSpan ? place.launch : log_.spans.size() + index));
    plane.add_text("tf_op", path_of(place.operator_name, place.layer, place.phase));
    plane.add_text("operator", log_.texts[place.operator_name]);
    plane.add_text("collective", log_.texts[work.collective]);
    add_place(plane, place.layer, place.phase);
    if (work.kind == WorkKind::kKernel) {
      // Its details make it a kernel. Recordings lack these sizes, and without the zeros XProf would claim ones.
      plane.add_text("kernel_details", "grid:0,0,0 block:0,0,0");
    } else if (work.bytes != kNull) {
      plane.add_text(work.kind == WorkKind::kCopy ? "memcpy_details" : "memset_details",
                     fmt::format("num_bytes:{}", work.bytes));
    }
  }

  Window window_;
  Nanos offset_;
  std::int64_t pid_;
  Space* space_;
  LayerTree layers_;
  OperatorLog log_;
  Attribution places_;
  std::int64_t first_id_;
  std::map<Nanos, SpanIndex> steps_;  // by start
  std::map<std::tuple<TextId, LayerId, Phase>, std::string> paths_;
};

void add_laps(const LapLane& lane, Plane& host) {
  // Events go by their starts, so their ends are needed first.
  std::map<const Lap*, Nanos> ends;
  for (const LapEdge& edge : lane.edges) ends[edge.lap] = edge.time;
  Plane::Line& line = host.add_line("laps");
  for (const LapEdge& edge : lane.edges) {
    if (!edge.begins) continue;
    const Lap& lap = *edge.lap;
    host.add_text("code", truncate_utf8(lap.source.value_or(""), kLongestCellCode));
    host.add_text("status", lap.status.value_or(""));
    for (const MeasureInfo& info : kMeasures) {
      if (const Figure value = lap.measures[info.measure]) host.add_real(info.key, *value);
    }
    const std::string_view name = lap.name.value_or("(name lost)");
    host.add_event(line, no_operator_path(name), name, edge.time, ends[&lap]);
  }
}

std::string file_name(std::string_view name, std::string_view if_empty) {
  name.remove_prefix(std::min(name.find_first_not_of('.'), name.size()));
  return plain_name(name.substr(0, kLongestFileName), ".-", if_empty);
}

std::string host_name(const WriterInfo& writer) {
  const std::string host = file_name(writer.process.host, "host");
  return writer.rank ? fmt::format("{}-rank{}", host, *writer.rank) : host;
}

// False if nothing of these logs lies in the window.
bool write_host(const TraceSource& source, const std::vector<const Stream*>& streams, const std::vector<LapLane>& lanes,
                const fs::path& folder) {
  const WriterInfo& writer = streams.front()->writer();
  Space space(source.window);
  for (const LapLane& lane : lanes) {
    const WriterInfo& other = lane.stream->writer();
    if (other.process.host == writer.process.host && (!other.rank || !writer.rank || other.rank == writer.rank))
      add_laps(lane, space.host);
  }
  for (const Stream* stream : streams) LogWriter(source, *stream, space).write();
  if (!space.has_content) return false;

  const std::string name = host_name(writer);
  OutputFile file(folder / (name + ".xplane.pb"));
  space.host.move_to(file.buffer());
  for (auto& [device, plane] : space.devices) {
    plane.add_text("gpu_device_name", space.device_names[device]);
    plane.move_to(file.buffer());
  }
  Plane environment(0, "Task Environment", source.window);
  environment.add_unsigned("profile_start_time", source.recording->started_wall() + source.window.from);
  environment.move_to(file.buffer());
  append_varint(file.buffer(), xplane::space::kHost << 3 | 2);
  append_varint(file.buffer(), name.size());
  file.buffer() += name;
  if (file.buffer().size() > kLargestExport)
    throw invalid(fmt::format("TensorBoard cannot read the more than 2 GiB of {}; export a shorter stretch", name));
  file.finish();
  return true;
}

// Each host's or rank's, the earliest first.
std::map<std::string, std::vector<const Stream*>> logs_by_host(const Recording& recording) {
  std::map<std::string, std::vector<const Stream*>> hosts;
  for (const auto& stream : recording.streams()) {
    if (has_operator_log(*stream)) hosts[host_name(stream->writer())].push_back(stream.get());
  }
  for (auto& [name, streams] : hosts)
    std::ranges::stable_sort(streams, {}, [](const Stream* stream) { return stream->writer().wall_anchor; });
  return hosts;
}

// Always a new one: XProf keeps its results beside the files, and would go on showing those of a replaced run.
fs::path new_run(const fs::path& runs, const Recording& recording) {
  fs::path path = fs::absolute(recording.path()).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  const std::string name = file_name(path.stem().string(), "run");
  fs::path run = runs / name;
  for (int number = 2; fs::exists(fs::symlink_status(run)); ++number) run = runs / fmt::format("{}_{}", name, number);
  return run;
}

}  // namespace

void export_tensorboard(const TraceSource& source, const std::string& folder) {
  const auto hosts = logs_by_host(*source.recording);
  if (hosts.empty()) {
    throw invalid(
        fmt::format("{} holds no operators of PyTorch, TensorFlow or JAX for TensorBoard to show; "
                    "export it to perfetto instead",
                    source.recording->path()));
  }
  const std::vector<LapLane> lanes = lap_lanes(*source.recording, *source.summary, source.window);
  // Outside the runs, since a running TensorBoard would list it half written.
  const fs::path draft = fs::path(folder) / fmt::format("profile.{}.part", getpid());
  const fs::path runs = fs::path(folder) / "plugins" / "profile";
  std::error_code ignored;
  try {
    fs::create_directories(draft);
    bool has_content = false;
    for (const auto& [name, streams] : hosts) has_content |= write_host(source, streams, lanes, draft);
    if (!has_content) throw invalid("no operator ran in the chosen part of the recording; choose another part");
    fs::create_directories(runs);
    fs::rename(draft, new_run(runs, *source.recording));
  } catch (const fs::filesystem_error& error) {
    fs::remove_all(draft, ignored);
    throw Error(Error::Kind::kSystem,
                fmt::format("cannot write {} ({}); choose another folder", runs.string(), error.code().message()));
  } catch (...) {
    fs::remove_all(draft, ignored);
    throw;
  }
}

}  // namespace laptime
