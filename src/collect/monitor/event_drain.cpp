#include "collect/monitor/event_drain.h"

#include <fmt/format.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/units.h"
#include "format/tables.h"

namespace laptime::inline collect::inline monitor {
namespace {

// So much is lost if the monitor is killed too. It is also how closely the end of a killed thread's calls is known.
constexpr Nanos kDrainPeriod = 100 * kMillisecond;
// Workers that outlive their trace hold on to their buffers.
constexpr Nanos kIdleDrainPeriod = 5 * kSecond;

bool is_gone(const TrackLabel& label) { return syscall(SYS_tgkill, label.pid, label.thread, 0) != 0 && errno == ESRCH; }

// The trace's file is on the monitor's clock, and a process in a time namespace has another. The times keep the
// rows' order.
class OnOwnClock final : public RowSink {
 public:
  explicit OnOwnClock(RowSink& file) : file_(&file) {}
  void append(const Schema& schema, Nanos /*time*/, std::span<const Value> values) override {
    file_->append(schema, monotonic_now(), values);
  }

 private:
  RowSink* file_;
};

}  // namespace

EventDrain::EventDrain(std::string recording, PoolControl& control, ModeControls& modes, MapBuffers map_buffers,
                       Tell tell)
    : recording_(std::move(recording)),
      control_(&control),
      modes_(&modes),
      map_buffers_(std::move(map_buffers)),
      tell_(std::move(tell)),
      to_nanos_(modes.trace.ticks_from_counter = time_stamp_counter_is_sound()) {
  try {
    thread_ = std::thread([this] { run(); });
    control.drain = getpid();
  } catch (const std::system_error&) {
    closed_ = true;
  }
}

void EventDrain::run() {
  while (true) {
    const std::uint32_t rings = control_->bell;
    std::optional<Nanos> patience;
    std::int32_t worth_waking = kBacklogWorthWaking;
    catch_up();
    {
      const std::scoped_lock lock(mutex_);
      if (closed_) return;
      if (pool_) worth_waking = pool_->in_proportion(kBacklogWorthWaking);
      if (!tracks_.empty()) patience = modes_->trace.current != 0 || !files_.empty() ? kDrainPeriod : kIdleDrainPeriod;
    }
    if (control_->backlog < worth_waking) wait_for_bell(control_->bell, rings, patience);
  }
}

void EventDrain::catch_up() {
  const std::scoped_lock lock(mutex_);
  if (closed_ || control_->last_track == 0) return;
  try {
    if (!pool_) pool_ = map_buffers_();
    if (take_round()) take_round();
    if (control_->refused_a_file && !std::exchange(has_told_of_refusal_, true))
      tell_("all event buffers were in use, so processes may be missing; record fewer threads and processes at once");
  } catch (const std::exception& error) {
    if (modes_->trace.last != 0) stop_tracing("tracing has stopped", error.what());
    if (modes_->profile.last != 0) stop_profiling(error.what());
    closed_ = true;
    control_->drain = 0;
  }
}

void EventDrain::close() {
  if (!thread_.joinable()) return;
  modes_->trace.end();
  modes_->profile.is_cut_untold = modes_->profile.current != 0;
  modes_->profile.current = 0;
  catch_up();
  {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    for (auto& [number, track] : tracks_) write_fallbacks(track);
    for (auto& [number, file] : files_) {
      if (!file.writer) continue;
      if (file.samples) file.samples->flush();
      // A profile lacks its totals. Any other file has all that happened during the recording, if its process lives.
      const bool is_whole = file.closed_at || !(file.is_profile || file.ended);
      is_whole ? file.writer->close(file.closed_at.value_or(monotonic_now())) : file.writer->flush();
    }
    if (trace_file_) trace_file_->close();
  }
  control_->drain = 0;
  ring_bell(control_->bell);
  thread_.join();
}

bool EventDrain::take_round() {
  ++round_;
  to_nanos_.update();
  const Nanos now = monotonic_now();
  const bool check_life = now >= next_life_check_ || modes_->trace.current == 0;
  if (check_life) next_life_check_ = now + kDrainPeriod / 2;

  std::vector<std::pair<std::int64_t, std::size_t>> in_order;
  for (std::size_t index = 0; index < kBufferCount; ++index) {
    if (control_->states[index] >= BufferState::kOpen) in_order.emplace_back((*pool_)[index].sequence, index);
  }
  std::ranges::sort(in_order);
  for (const auto& [sequence, index] : in_order) take_buffer(index, check_life);

  const auto is_past = [this](std::optional<std::int64_t> round) { return round && *round < round_; };
  for (auto& [number, track] : tracks_) {
    const auto file = files_.find(track.file);
    if (file != files_.end() && is_past(file->second.ended)) write_fallbacks(track);
  }
  for (auto& [number, file] : files_) {
    if (file.samples) file.samples->flush();
    if (file.writer && file.closed_at && is_past(file.ended)) file.writer->close(file.closed_at.value_or(0));
    flush_file(file);
  }
  std::erase_if(tracks_, [&](const auto& entry) { return is_past(entry.second.died); });
  std::erase_if(files_, [&](const auto& entry) { return is_past(entry.second.ended); });
  flush_trace();
  return std::ranges::any_of(files_, [](const auto& entry) { return entry.second.ended.has_value(); });
}

void EventDrain::take_buffer(std::size_t index, bool check_life) {
  const EventBuffer& buffer = (*pool_)[index];
  const TrackLabel& label = buffer.label;
  TrackState& track = tracks_[buffer.track];
  // The one before it was still open a moment ago.
  if (buffer.sequence != track.sequence) return;
  // In this order, so that nothing can be added after the count that is taken as final.
  const Nanos now = monotonic_now();
  if (!track.died && check_life && control_->states[index] == BufferState::kOpen && is_gone(label)) track.died = round_;
  const std::optional<Ticks> end = modes_->trace.end_of(label.trace);
  const bool sealed = control_->states[index] == BufferState::kSealed;
  const std::uint32_t filled = buffer.filled.load(std::memory_order_acquire);
  const bool is_last = sealed && buffer.track_end != 0;

  label.kind == TrackLabel::Kind::kCalls ? take_calls(buffer, sealed, filled, end, track)
                                         : take_rows(buffer, filled, track);
  if (const auto file = files_.find(label.file); file != files_.end()) {
    const bool ends_file = is_last && label.kind == TrackLabel::Kind::kMainRows;
    if (ends_file && buffer.track_end != EventBuffer::kCutShort) file->second.closed_at = buffer.track_end;
    if (!file->second.ended && (ends_file || track.died)) file->second.ended = round_;
  }
  track.taken = filled;
  if (check_life) track.seen_alive = now;
  if (!sealed && !track.died) return;

  ++track.sequence;
  track.taken = 0;
  if (sealed && buffer.is_backlog()) --control_->backlog;
  if (is_last) tracks_.erase(buffer.track);
  control_->states[index] = BufferState::kFree;
}

void EventDrain::take_calls(const EventBuffer& buffer, bool sealed, std::uint32_t filled, std::optional<Ticks> end,
                            TrackState& track) {
  Writer& file = trace_file();
  CallDecoder& calls = track.calls ? *track.calls : track.calls.emplace(file, *calls_, to_nanos_);
  calls.decode(buffer, track.taken, filled, end);
  if (track.died && !sealed) calls.end(track.seen_alive);
  if (end && (!sealed || buffer.track_end != 0)) calls.end(to_nanos_(*end));
}

void EventDrain::take_rows(const EventBuffer& buffer, std::uint32_t filled, TrackState& track) {
  const std::string_view all(buffer.rows.data(), std::min<std::size_t>(filled, buffer.rows.size()));
  if (all.size() <= track.taken) return;
  track.file = buffer.label.file;
  if (!track.rows && track.file != kTraceFile) open_file(files_[track.file], all);
  RowDecoder& rows = track.rows ? *track.rows : track.rows.emplace(schemas_);
  if (track.file == kTraceFile) {
    OnOwnClock file(trace_file());
    rows.decode(all.substr(track.taken), file);
  } else if (RowSink* file = sink_of(track.file)) {
    rows.decode(all.substr(track.taken), *file);
    // One thread's rows make a smaller block, with a narrower range of time.
    files_[track.file].writer->end_blocks();
  }
}

void EventDrain::open_file(ProcessFile& file, std::string_view first_rows) {
  const std::optional<WriterInfo> info = file.is_defined ? std::nullopt : RowDecoder::writer_of(first_rows);
  if (!info) return;
  file.is_defined = true;
  file.is_profile = info->role == role::kSampler;
  try {
    file.writer = std::make_unique<Writer>(recording_, *info);
    if (file.is_profile)
      file.samples = std::make_unique<SampleResolver>(*file.writer, static_cast<pid_t>(info->process.pid), find_libdw(),
                                                      libraries_);
  } catch (const Error& error) {
    if (file.is_profile) stop_profiling(error.what());
  }
}

Writer& EventDrain::trace_file() {
  if (!trace_file_) {
    trace_file_ = std::make_unique<Writer>(recording_, identity_);
    calls_ = &trace_file_->add_table(tables::calls());
  }
  return *trace_file_;
}

RowSink* EventDrain::sink_of(std::int64_t file) {
  const auto found = files_.find(file);
  if (found == files_.end()) return nullptr;
  if (found->second.samples) return found->second.samples.get();
  return found->second.writer.get();
}

void EventDrain::write_fallbacks(TrackState& track) {
  if (RowSink* file = sink_of(track.file); file != nullptr && track.rows) track.rows->write_fallbacks(*file);
}

void EventDrain::flush_trace() {
  if (!trace_file_) return;
  TraceControl& trace = modes_->trace;
  if (const std::int64_t lost = trace.lost_events.exchange(0))
    trace_file_->add_row(tables::dropped(), monotonic_now(), {"call_events", lost});
  if (trace_file_->bytes_written() >= trace.limit_bytes) {
    stop_tracing(fmt::format("tracing has stopped at the limit of {}, and the program runs on",
                             format_bytes(static_cast<double>(trace.limit_bytes))),
                 "trace less with a filter, or raise LAPTIME_TRACE_LIMIT_MIB");
  }
  trace_file_->flush();
  if (const auto& failure = trace_file_->failure()) stop_tracing("tracing has stopped", *failure);
}

void EventDrain::flush_file(ProcessFile& file) {
  if (!file.writer) return;
  file.writer->flush();
  if (!file.is_profile) return;
  const std::int64_t bytes = file.writer->bytes_written();
  modes_->profile.written_bytes += bytes - std::exchange(file.bytes_counted, bytes);
  if (const auto& failure = file.writer->failure()) {
    stop_profiling(*failure);
    file.samples.reset();
    file.writer.reset();
  }
}

void EventDrain::stop_tracing(const std::string& detail, const std::string& remedy) {
  if (modes_->trace.out_of_room.exchange(true)) return;
  modes_->trace.end();
  if (trace_file_) trace_file_->add_row(tables::notes(), monotonic_now(), {"tracer", detail, remedy, true});
  tell_(detail + "; " + remedy);
}

void EventDrain::stop_profiling(const std::string& cause) {
  const std::int64_t profile = modes_->profile.last;
  if (std::exchange(last_profile_stopped_, profile) == profile) return;
  modes_->profile.current = 0;
  modes_->profile.is_cut_untold = false;
  tell_("the profile is cut short: " + cause);
}

}  // namespace laptime::inline collect::inline monitor
