// XSpace messages for TensorBoard's profile plugin, XProf. It makes its tables from the names of events and stats, so
// these follow TensorFlow's, and the recorded names are what the timeline displays.
#include "io/xprof/tensorboard_export.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "io/output_file.h"
#include "io/xprof/xplane_fields.h"
#include "io/xprof/xplane_writer.h"
#include "io/xprof/xprof_names.h"

namespace laptime::inline io::inline xprof {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLongestCellCode = 4000;
constexpr std::size_t kLongestFileName = 100;
constexpr std::size_t kLargestExport = INT32_MAX;  // as for any protobuf

// The planes of one host or rank.
class SpaceWriter : public TraceVisitor {
 public:
  SpaceWriter(TraceTrack process, const Window& window)
      : process_(std::move(process)), window_(window), host_(0, "/host:CPU", window) {}

  // False if no operator or kernel lies in the window.
  bool read(const TraceStore& store) {
    // Profiles are read whole, since XProf's tables need the operators and steps that reach into the window.
    store.walk({}, *this);
    reads_profiles_ = false;
    if (!has_content_) return false;
    store.walk(window_, *this);
    add_metrics(store);
    return true;
  }

  void move_to(std::string& space) {
    host_.move_to(space);
    for (auto& [device, plane] : devices_) {
      plane.add_text("gpu_device_name", device_names_[device]);
      plane.move_to(space);
    }
  }

  bool wants(const TraceTrack& track) const override {
    const bool is_profile =
        track.kind == TrackKind::kOperators || track.kind == TrackKind::kDevice || track.kind == TrackKind::kSamples;
    const bool is_shared = !is_profile && (!track.rank || !process_.rank);
    return is_profile == reads_profiles_ && track.host == process_.host && (is_shared || track.rank == process_.rank);
  }

  void begin_track(const TraceTrack& track) override { rows_.resize(track.id + 1); }

  void end_track(const TraceTrack& track) override {
    Row row = std::exchange(rows_[track.id], {});
    if (row.line != nullptr) row.line->is_in_use = false;
    std::erase_if(row.plain, [&](const Plain& one) { return !window_.overlaps(one.start, one.end); });
    if (row.plain.empty()) return;
    PlaneWriter::Line& line = host_.add_line(track.name);
    for (const Plain& one : row.plain) {
      if (one.lap != nullptr) add_lap_stats(*one.lap);
      host_.add_event(line, no_operator_path(names.texts[one.name]), names.texts[one.name], one.start, one.end);
    }
  }

  void enter(const Slice& slice) override {
    Row& row = rows_[slice.track->id];
    if (slice.track->kind == TrackKind::kDevice) {
      row.open.emplace_back();
      if (slice.kind != SliceKind::kCountedKernel && is_shown(slice)) add_work(slice, row);
    } else if (slice.track->kind == TrackKind::kOperators) {
      add_span(slice, row);
    } else {
      row.open.push_back({.plain = row.plain.size()});
      row.plain.push_back({slice.name, slice.start, slice.end, slice.kind == SliceKind::kLap ? slice.lap : nullptr});
    }
  }

  void leave(const Slice& slice, Nanos time) override {
    Row& row = rows_[slice.track->id];
    if (!row.plain.empty()) row.plain[row.open.back().plain].end = time;
    row.open.pop_back();
  }

 private:
  // A slice that is only drawn. Events go by their starts, so they wait until their ends are known.
  struct Plain {
    TextId name = 0;
    Nanos start = 0;
    Nanos end = 0;
    const Lap* lap = nullptr;
  };

  struct Open {
    Nanos end = -1;
    std::int64_t picos_less = 0;
    Phase phase = Phase::kOther;
    std::size_t plain = 0;
  };

  struct Row {
    PlaneWriter::Line* line = nullptr;
    std::vector<Open> open;
    std::vector<Plain> plain;
  };

  // What only touches the window would count as a call.
  bool is_shown(const Slice& slice) const {
    return slice.start == slice.end ? window_.overlaps(slice.start, slice.end)
                                    : window_.clamp(slice.start) < window_.clamp(slice.end);
  }

  // Only work with an id counts towards a step. Flows get the even ones.
  std::int64_t correlation_of(const Slice& slice) {
    return slice.flow != 0 ? 2 * static_cast<std::int64_t>(slice.flow) : (2 * unlinked_++) + 1;
  }

  const std::string& path_of(TextId name, const Slice& slice) {
    std::string& path = paths_[{name, slice.layer, slice.phase}];
    // Work without an operator's path would count as idle time.
    if (path.empty())
      path = operator_path(name != 0 ? names.texts[name] : "NoOperator", names.layers, slice.layer, slice.phase);
    return path;
  }

  void add_context(PlaneWriter& plane, const Slice& slice) {
    plane.add_text("layer", names.texts[names.label_of(slice.layer)]);
    if (slice.phase != Phase::kOther) plane.add_text("phase", kPhaseNames.at(static_cast<std::size_t>(slice.phase)));
  }

  void add_span(const Slice& slice, Row& row) {
    const Open outer = row.open.empty() ? Open() : row.open.back();
    Open& own = row.open.emplace_back(Open{.end = window_.clamp(slice.end), .phase = slice.phase});
    // XProf loses an operator that ends together with the one around it, so the inner one ends a picosecond sooner.
    if (own.end == outer.end) own.picos_less = outer.picos_less + (slice.kind == SliceKind::kOperator ? 1 : 0);
    if (!is_shown(slice) || slice.repeats_parent) return;
    const TraceTrack& track = *slice.track;
    if (row.line == nullptr)
      row.line = &host_.line_from(slice.start, track.pid, track.thread.value_or(0), track.thread_name);
    add_span_stats(slice);
    host_.add_event(*row.line, event_name(slice, outer.phase), names.texts[slice.name], slice.start, slice.end,
                    own.picos_less);
    has_content_ = true;
  }

  std::string event_name(const Slice& slice, Phase outer) {
    std::string_view name = names.texts[slice.name];
    if (slice.kind == SliceKind::kOperator) return path_of(slice.name, slice);
    if (slice.kind == SliceKind::kStep) return no_operator_path(take_until(name, '#'));  // XProf appends the number
    if (slice.phase == Phase::kDataLoading && outer != slice.phase)
      return "IteratorGetNext";  // it counts as input time
    return no_operator_path(name);
  }

  void add_span_stats(const Slice& slice) {
    add_context(host_, slice);
    if (slice.inputs != 0) host_.add_text("shape", fmt::format("({})", names.texts[slice.inputs]));
    if (slice.kind == SliceKind::kLaunch) host_.add_integer("correlation_id", correlation_of(slice));
    // A step is a root, and the producer of what other threads begin during it, such as the backward pass.
    if (slice.kind == SliceKind::kStep) {
      std::string_view number = names.texts[slice.name];
      take_until(number, '#');
      host_.add_integer("step_num", parse_integer(number).value_or(steps_++));
      host_.add_integer("_r", 1);
      host_.add_integer("_pt", 0);
      host_.add_integer("_p", slice.step);
    } else if (slice.depth == 0 && slice.step != 0) {
      host_.add_integer("_ct", 0);
      host_.add_integer("_c", slice.step);
    }
  }

  void add_work(const Slice& slice, Row& row) {
    const TraceTrack& track = *slice.track;
    const std::int64_t device = track.device.value_or(0);
    PlaneWriter& plane =
        devices_.try_emplace(device, device, fmt::format("/device:GPU:{}", device), window_).first->second;
    if (row.line == nullptr) {
      row.line =
          &plane.line_from(slice.start, track.pid, track.queue, fmt::format("Stream #{}", track.queue), track.queue);
      if (!track.device_name.empty()) device_names_[device] = track.device_name;
    }
    plane.add_integer("correlation_id", correlation_of(slice));
    plane.add_text("tf_op", path_of(slice.operator_name, slice));
    plane.add_text("operator", names.texts[slice.operator_name]);
    plane.add_text("collective", names.texts[slice.collective]);
    add_context(plane, slice);
    if (slice.kind == SliceKind::kKernel) {
      // Its details make it a kernel. Recordings lack these sizes, and without the zeros XProf would claim ones.
      plane.add_text("kernel_details", "grid:0,0,0 block:0,0,0");
    } else if (slice.bytes) {
      plane.add_text(slice.kind == SliceKind::kCopy ? "memcpy_details" : "memset_details",
                     fmt::format("num_bytes:{}", *slice.bytes));
    }
    std::string name(names.texts[slice.name]);
    // XProf tells a copy's direction from "MemcpyHtoD".
    if (name.starts_with("Memcpy ")) name.erase(name.find(' '), 1);
    plane.add_event(*row.line, std::move(name), names.texts[slice.name], slice.start, slice.end);
    has_content_ = true;
  }

  // XProf draws the events of the line with this name as curves, which hold each value until the next.
  void add_metrics(const TraceStore& store) {
    PlaneWriter::Line* line = nullptr;
    for (const MetricSeries& metric : store.metrics()) {
      if (!metric.is_main || !wants(metric.process)) continue;
      const std::string name = metric.name + (metric.process.rank ? ", " + metric.process.process_name() : "");
      store.for_each_step(metric, window_, [&](const MetricStep& step) {
        if (line == nullptr) line = &host_.add_line(xplane::kCountersLine);
        const Nanos time = metric.is_rate() ? step.from : step.to;
        host_.add_real(metric.unit, step.value);
        host_.add_event(*line, name, name, time, time);
      });
    }
  }

  void add_lap_stats(const Lap& lap) {
    host_.add_text("code", truncate_utf8(lap.source.value_or(""), kLongestCellCode));
    host_.add_text("status", lap.status.value_or(""));
    for (const MeasureInfo& info : kMeasures) {
      if (const OptionalDouble value = lap.measures[info.measure]) host_.add_real(info.key, *value);
    }
  }

  TraceTrack process_;
  Window window_;
  PlaneWriter host_;
  std::map<std::int64_t, PlaneWriter> devices_;
  std::map<std::int64_t, std::string> device_names_;
  std::vector<Row> rows_;  // by track
  std::map<std::tuple<TextId, LayerId, Phase>, std::string> paths_;
  std::int64_t unlinked_ = 0;
  std::int64_t steps_ = 0;
  bool reads_profiles_ = true;
  bool has_content_ = false;
};

std::string file_name(std::string_view name, std::string_view if_empty) {
  name.remove_prefix(std::min(name.find_first_not_of('.'), name.size()));
  return plain_name(name.substr(0, kLongestFileName), ".-", if_empty);
}

// By the names of their files.
std::map<std::string, TraceTrack> profiled_hosts(const TraceStore& store) {
  std::map<std::string, TraceTrack> hosts;
  for (const TraceTrack& track : store.profiles()) {
    const std::string host = file_name(track.host, "host");
    std::string name = track.rank ? fmt::format("{}-rank{}", host, *track.rank) : host;
    // The names of two hosts may differ only in characters that are left out.
    while (hosts.try_emplace(name, track).first->second.host != track.host) name += '_';
  }
  return hosts;
}

// False if nothing of its profiles lies in the window.
bool write_host(const TraceStore& store, const ExportRequest& request, const std::string& name,
                const TraceTrack& process, const fs::path& folder) {
  SpaceWriter space(process, request.window);
  if (!space.read(store)) return false;
  Outputs outputs;
  OutputFile file(outputs, {.path = folder / (name + ".xplane.pb"), .holds_code = request.holds_code});
  space.move_to(file.buffer());
  PlaneWriter environment(0, "Task Environment", request.window);
  environment.add_unsigned("profile_start_time", store.recording->started_wall() + request.window.from);
  environment.move_to(file.buffer());
  append_varint(file.buffer(), xplane::space::kHost << 3 | 2);
  append_varint(file.buffer(), name.size());
  file.buffer() += name;
  if (file.buffer().size() > kLargestExport)
    throw invalid(fmt::format("TensorBoard cannot read the more than 2 GiB of {}; export a shorter stretch", name));
  file.flush();
  outputs.publish();
  return true;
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

std::string export_tensorboard(const TraceStore& store, const ExportRequest& request) {
  const std::string& folder = request.path;
  const std::map<std::string, TraceTrack> hosts = profiled_hosts(store);
  if (hosts.empty()) return folder;
  // Outside the runs, since a running TensorBoard would list it half written.
  Drafts drafts;
  const fs::path draft = make_draft_folder(drafts, folder);
  bool has_content = false;
  for (const auto& [name, process] : hosts) has_content |= write_host(store, request, name, process, draft);
  if (!has_content)
    throw invalid("no operator of PyTorch, TensorFlow or JAX ran in what is exported; choose perfetto, or other cells");
  const fs::path runs = fs::path(folder) / "plugins" / "profile";
  try {
    drafts.keep([&] {
      fs::create_directories(runs);
      fs::rename(draft, new_run(runs, *store.recording));
    });
  } catch (const fs::filesystem_error& error) {
    throw Error(Error::Kind::kSystem,
                fmt::format("cannot write {} ({}); choose another folder", runs.string(), error.code().message()));
  }
  return folder;
}

}  // namespace laptime::inline io::inline xprof
