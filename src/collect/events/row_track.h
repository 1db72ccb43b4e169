// Rows of any table on their way through the event buffers. A track describes itself, so the monitor knows no table,
// and a new kind of event needs only its schema and a call of `add_row`.
//
// A track is a stream of records, each a varint `RowTag` and its contents. A row is its time and then its values:
// integers as signed varints, and a text as its length plus 1 (0 for null) and its bytes. A record is stored as one
// fragment, or as several if it is longer than a buffer. A fragment has two bytes for its length and one that says
// whether it begins and whether it ends its record, so the reader drops a record whose end never came.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "collect/events/buffer_pool.h"
#include "format/writer.h"

namespace laptime::inline collect::inline events {

enum class RowTag : std::uint8_t {
  kWriter,       // the JSON that begins the track's file; first in each track
  kSchema,       // the JSON of the track's next table
  kRow,          // then the table's number within the track, and the row
  kFallbackRow,  // the same, for a row that is written only if the process dies before it is retracted
  kRetraction,   // of all the track's fallback rows so far
};

// The producer's end. It never waits for the monitor: a row that finds no room is counted. A file's main track has
// the definitions, which later rows need, so it keeps those in order until there is room. Not thread-safe.
class RowTrack final : public RowSink {
 public:
  // It takes no buffer until it has a row. `writer` is the definition of its file, if that is a process's own.
  RowTrack(BufferPool& pool, const TrackLabel& label, std::int32_t most_backlog, std::string writer = "")
      : pool_(&pool), label_(label), most_backlog_(most_backlog), writer_(std::move(writer)) {}
  RowTrack(const RowTrack&) = delete;
  RowTrack& operator=(const RowTrack&) = delete;
  ~RowTrack() override;

  // Takes its first buffer now. False if there is none, unless it keeps its rows.
  bool begin();
  // Hands over what it has kept, as far as there is room.
  void retry();
  void end_with(pid_t thread);
  bool has_overflowed() const { return has_overflowed_; }
  bool is_backlog_below(std::int32_t buffers) const { return pool_->control().backlog < pool_->in_proportion(buffers); }
  bool has_begun() const { return buffer_ != nullptr; }
  void append(const Schema& schema, Nanos time, std::span<const Value> values) override;
  void append_fallback(const Schema& schema, Nanos time, std::span<const Value> values);
  // False if there is no room, so that they still stand.
  bool retract_fallbacks();

  // The rows that found no room since the last call, by table.
  std::map<const Schema*, std::int64_t> take_lost() { return std::exchange(lost_, {}); }

 private:
  bool put_row(RowTag tag, const Schema& schema, Nanos time, std::span<const Value> values);
  bool put_record(std::string_view record);
  // Goes on after `sent` bytes, and says how far it has come.
  std::size_t put_fragments(std::string_view record, std::size_t sent);

  BufferPool* pool_;
  TrackLabel label_;
  std::int32_t most_backlog_;
  std::string writer_;  // until it is in a buffer
  EventBuffer* buffer_ = nullptr;
  std::size_t filled_ = 0;
  std::vector<const Schema*> tables_;
  std::string record_;
  std::deque<std::string> kept_;
  std::size_t kept_bytes_ = 0;
  std::size_t sent_of_first_ = 0;
  bool has_overflowed_ = false;
  std::map<const Schema*, std::int64_t> lost_;
};

// The monitor's end. It trusts no length and no number, since the program may have written over its buffers.
class RowDecoder {
 public:
  // By their definitions, so that all tracks of a file use the same one.
  using Schemas = std::map<std::string, Schema, std::less<>>;

  explicit RowDecoder(Schemas& schemas) : schemas_(&schemas) {}

  // Takes whole fragments, in the track's order.
  void decode(std::string_view fragments, RowSink& file);
  // Once the producer is dead.
  void write_fallbacks(RowSink& file);
  // Of a track's first fragment.
  static std::optional<WriterInfo> writer_of(std::string_view fragments);

 private:
  void take_record(std::string_view record, RowSink& file);
  void write_row(std::string_view row, RowSink& file);

  Schemas* schemas_;
  std::vector<const Schema*> tables_;
  std::string unfinished_;
  std::vector<std::string> fallbacks_;
  std::vector<Value> values_;
};

}  // namespace laptime::inline collect::inline events
