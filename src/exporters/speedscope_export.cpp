#include <fmt/compile.h>
#include <fmt/format.h>

#include <map>

#include "analysis/lap_lanes.h"
#include "analysis/readings.h"
#include "base/json.h"
#include "base/units.h"
#include "exporters/trace_export.h"
#include "formats/output_file.h"
#include "recording/tables.h"

namespace laptime {
namespace {

// A profile for each thread and lane. speedscope knows no curves, so a metric is a profile whose frames are named
// after its values.
class SpeedscopeWriter {
 public:
  SpeedscopeWriter(const TraceSource& source, const std::string& path) : source_(source), file_(path) {
    for (const Function& function : source.calls->functions()) {
      frames_.push_back({{"name", function.label()}});
      if (function.file) frames_.back()["file"] = *function.file;
      if (function.line) frames_.back()["line"] = *function.line;
    }
    for (const auto& stream : source.recording->streams())
      end_ = std::max(end_, source.window.clamp(source.recording->since_start(*stream, stream->latest())));
    for (const CallTrack* track : source.calls->tracks(source.window))
      end_ = std::max(end_, source.window.clamp(track->end()));
  }

  void write() {
    file_.buffer() = dump({{"$schema", "https://www.speedscope.app/file-format-schema.json"},
                           {"name", source_.summary->header.title},
                           {"exporter", "laptime@" LAPTIME_VERSION},
                           {"activeProfileIndex", 0}});
    file_.buffer().back() = ',';
    file_.buffer() += "\"profiles\":[";
    for (const CallTrack* track : source_.calls->tracks(source_.window)) {
      add_profile(fmt::format("{}, {}", track->thread_label(), track->process_label()),
                  [&] { CallWalk(*track, source_.window, *this).run(); });
    }
    for (const LapLane& lane : lap_lanes(*source_.recording, *source_.summary, source_.window))
      add_profile(fmt::format("laps, process {}", lane.stream->writer().process.pid), [&] { write_laps(lane); });
    for (const Curve& curve : program_curves(*source_.recording, *source_.summary)) {
      if (curve.is_main) add_profile(curve.column.name, [&] { write_curve(curve); });
    }
    file_.buffer() += fmt::format(R"(],"shared":{{"frames":{}}}}})", dump(frames_));
    file_.finish();
  }

  void enter(Nanos time, std::uint32_t frame, bool /*is_call*/) {
    open_.push_back(frame);
    add_event('O', time);
  }

  void leave(Nanos time) {
    add_event('C', time);
    open_.pop_back();
  }

 private:
  void add_event(char type, Nanos time) {
    fmt::format_to(std::back_inserter(file_.buffer()), FMT_COMPILE(R"({}{{"type":"{}","frame":{},"at":{}}})"),
                   std::exchange(has_events_, true) ? "," : "", type, open_.back(), time);
    file_.write_if_full();
  }

  void add_profile(const std::string& name, const std::function<void()>& write_events) {
    std::string& out = file_.buffer();
    if (std::exchange(has_profiles_, true)) out += ',';
    out += dump({{"type", "evented"},
                 {"name", name},
                 {"unit", "nanoseconds"},
                 {"startValue", source_.window.from},
                 {"endValue", end_}});
    out.back() = ',';
    out += "\"events\":[";
    has_events_ = false;
    write_events();
    out += "]}";
  }

  std::uint32_t frame_named(const std::string& name) {
    const auto [entry, is_new] = named_frames_.try_emplace(name, static_cast<std::uint32_t>(frames_.size()));
    if (is_new) frames_.push_back({{"name", name}});
    return entry->second;
  }

  void write_laps(const LapLane& lane) {
    for (const LapEdge& edge : lane.edges) {
      const Nanos time = std::min(edge.time, end_);
      edge.begins ? enter(time, frame_named(std::string(edge.lap->name.value_or(kLostName))), true) : leave(time);
    }
  }

  void write_curve(const Curve& curve) {
    for_each_step(*source_.recording, curve, source_.window, [&](const CurveStep& step) {
      const bool in_bytes = curve.unit == "B" || curve.unit == "B/s";
      const std::string value =
          in_bytes ? format_bytes(step.value) + curve.unit.substr(1) : fmt::format("{:.3g} {}", step.value, curve.unit);
      enter(step.from, frame_named(fmt::format("{} {}", curve.title, value)), true);
      leave(step.to);
    });
  }

  TraceSource source_;
  OutputFile file_;
  Json frames_ = Json::array();
  std::map<std::string, std::uint32_t> named_frames_;
  std::vector<std::uint32_t> open_;
  Nanos end_ = 0;
  bool has_profiles_ = false;
  bool has_events_ = false;
};

}  // namespace

void export_speedscope(const TraceSource& source, const std::string& path) { SpeedscopeWriter(source, path).write(); }

}  // namespace laptime
