#include "collect/events/event_file.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/text.h"
#include "format/tables.h"

namespace laptime::inline collect::inline events {
namespace {

std::string_view name_in_losses(const Schema& schema) {
  if (&schema == &tables::host_spans()) return "operators";
  return schema.table == "raw_samples" ? tables::stack_samples().table : schema.table;
}

}  // namespace

EventFile::EventFile(std::unique_ptr<BufferPool> pool, const WriterInfo& writer)
    : pool_(std::move(pool)), label_{.file = ++pool_->control().last_file}, writer_(encode_definition(writer)) {
  const TrackLabel label{.kind = TrackLabel::Kind::kMainRows, .file = label_.file};
  RowTrack& rows = main_.rows_.emplace(*pool_, label, kBacklogOfDefinitions, writer_);
  rows.begin();
  if (!rows.has_begun()) pool_->control().refused_a_file = true;
}

void EventFile::append(const Schema& schema, Nanos time, std::span<const Value> values) {
  main_.use([&](RowTrack& rows) {
    // A frame whose file or parent is lost would put its samples on a wrong line. Without it they are on none.
    if (!rows.has_overflowed() || &schema != &tables::stack_frames()) rows.append(schema, time, values);
  });
}

TextId EventFile::add_text(std::string_view text) {
  constexpr std::size_t kLongestText = 4096;
  constexpr std::size_t kMostBytes = std::size_t{64} << 20;
  text = truncate_utf8(text, kLongestText);
  const std::scoped_lock lock(mutex_);
  if (const auto known = texts_.find(text); known || text_bytes_ > kMostBytes) return known.value_or(0);
  text_bytes_ += text.size() + 2 * sizeof(std::string);
  const TextId id = texts_.add(text);
  add_row(tables::texts(), monotonic_now(), {id, text});
  return id;
}

void EventFile::count_lost(std::string_view what, std::int64_t count) {
  if (count > 0) main_.add_row(tables::dropped(), monotonic_now(), {what, count});
}

void EventFile::end_with_this_thread() {
  const std::scoped_lock lock(mutex_);
  label_.thread = static_cast<pid_t>(syscall(SYS_gettid));
  main_.use([this](RowTrack& rows) { rows.end_with(label_.thread); });
}

std::shared_ptr<EventTrack> EventFile::add_track() {
  auto track = std::make_shared<EventTrack>();
  const std::scoped_lock lock(mutex_);
  if (!pool_) return track;
  track->rows_.emplace(*pool_, label_, kBacklogOfEvents, writer_);
  return tracks_.emplace_back(std::move(track));
}

void EventFile::store_losses(EventTrack& track, bool ends) {
  std::map<const Schema*, std::int64_t> lost;
  track.use([&](RowTrack& rows) {
    lost = rows.take_lost();
    if (ends) track.rows_.reset();
  });
  for (const auto& [schema, count] : lost) count_lost(name_in_losses(*schema), count);
}

void EventFile::collect_tracks() {
  const std::scoped_lock lock(mutex_);
  main_.use([](RowTrack& rows) { rows.retry(); });
  std::erase_if(tracks_, [this](const std::shared_ptr<EventTrack>& track) {
    const bool is_abandoned = track.use_count() == 1;
    store_losses(*track, is_abandoned);
    return is_abandoned;
  });
}

void EventFile::close() {
  const std::scoped_lock lock(mutex_);
  if (!pool_) return;
  for (const std::shared_ptr<EventTrack>& track : std::exchange(tracks_, {})) store_losses(*track, /*ends=*/true);
  store_losses(main_, /*ends=*/false);
  store_losses(main_, /*ends=*/true);
  ring_bell(pool_->control().bell);
  pool_.reset();
}

}  // namespace laptime::inline collect::inline events
