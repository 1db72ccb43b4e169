// The monitor's thread that moves the event buffers into files. It sleeps, without a file or a mapping, until some
// process begins a track.
//
// It works in rounds. A round takes all that was published before it began, each track's buffers in their order. A
// track whose thread is dead, and a file whose process is dead or has closed it, are let go one round later, since
// the round that noticed may have passed over a buffer that was opened meanwhile.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "collect/events/row_track.h"
#include "collect/modes/control.h"
#include "collect/tracer/call_decoder.h"
#include "collect/unwind/sample_resolver.h"
#include "format/writer.h"

namespace laptime::inline collect::inline monitor {

class EventDrain {
 public:
  using MapBuffers = std::function<std::unique_ptr<BufferPool>()>;
  using Tell = std::function<void(const std::string&)>;

  EventDrain(std::string recording, PoolControl& control, ModeControls& modes, MapBuffers map_buffers, Tell tell);
  EventDrain(const EventDrain&) = delete;
  EventDrain& operator=(const EventDrain&) = delete;
  ~EventDrain() { close(); }  // NOLINT(bugprone-exception-escape): only if a row did not fit its table

  // Writes all that has happened so far.
  void catch_up();
  // Ends the modes, and the files.
  void close();

 private:
  struct TrackState {
    std::int64_t file = kTraceFile;
    std::int64_t sequence = 0;
    std::uint32_t taken = 0;
    Nanos seen_alive = 0;
    std::optional<std::int64_t> died;  // in that round
    std::optional<CallDecoder> calls;
    std::optional<RowDecoder> rows;
  };

  struct ProcessFile {
    std::unique_ptr<Writer> writer;           // null until its definition has come, and if it can't be made
    std::unique_ptr<SampleResolver> samples;  // of a profile that has a writer
    bool is_defined = false;
    bool is_profile = false;
    std::optional<Nanos> closed_at;  // by its process
    std::int64_t bytes_counted = 0;
    std::optional<std::int64_t> ended;  // in that round
  };

  void run();
  // True if something is left for the next.
  bool take_round();
  void take_buffer(std::size_t index, bool check_life);
  void take_calls(const EventBuffer& buffer, bool sealed, std::uint32_t filled, std::optional<Ticks> end,
                  TrackState& track);
  void take_rows(const EventBuffer& buffer, std::uint32_t filled, TrackState& track);
  void open_file(ProcessFile& file, std::string_view first_rows);
  Writer& trace_file();
  // Null if the file has no writer.
  RowSink* sink_of(std::int64_t file);
  void write_fallbacks(TrackState& track);
  void flush_trace();
  void flush_file(ProcessFile& file);
  void stop_tracing(const std::string& detail, const std::string& remedy);
  void stop_profiling(const std::string& cause);

  std::string recording_;
  PoolControl* control_;
  ModeControls* modes_;
  MapBuffers map_buffers_;
  Tell tell_;
  TickConverter to_nanos_;
  // From before any event.
  WriterInfo identity_ = WriterInfo::of_this_process(role::kTracer);

  std::mutex mutex_;
  std::unique_ptr<BufferPool> pool_;
  RowDecoder::Schemas schemas_;
  OpenLibraries libraries_;
  std::unique_ptr<Writer> trace_file_;
  BlockBuilder* calls_ = nullptr;
  std::map<std::int64_t, ProcessFile> files_;
  std::map<std::int64_t, TrackState> tracks_;
  Nanos next_life_check_ = 0;
  std::int64_t round_ = 0;
  std::int64_t last_profile_stopped_ = 0;
  bool has_told_of_refusal_ = false;
  bool closed_ = false;
  std::thread thread_;
};

}  // namespace laptime::inline collect::inline monitor
