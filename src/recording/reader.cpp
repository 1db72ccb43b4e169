#include "recording/reader.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/error.h"
#include "recording/folder.h"
#include "recording/rows.h"
#include "recording/tables.h"

namespace laptime {
namespace {

void require_folder(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 && errno == ENOENT) {
    throw Error(Error::Kind::kNotFound, fmt::format("no recording at {}; `laptime list` shows those it knows", path));
  }
  if (access(path.c_str(), R_OK) != 0) {
    throw Error(Error::Kind::kSystem,
                fmt::format("cannot read {} ({}); a recording is readable by its owner only, who can share it with "
                            "chmod -R",
                            path, describe_errno(errno)));
  }
  if (!S_ISDIR(status.st_mode)) {
    throw Error(Error::Kind::kInvalid,
                fmt::format("{} is a file, but a recording is a folder; give the NAME.lap folder", path));
  }
}

bool same_clock(const WriterInfo& a, const WriterInfo& b) {
  return a.process.boot_id == b.process.boot_id && a.process.host == b.process.host;
}

}  // namespace

Recording::Recording(const std::string& path) : path_(path) {
  require_folder(path);
  for (const std::string& name : data_files(path)) {
    streams_.push_back(std::make_unique<Stream>(fmt::format("{}/{}", path, name), lost_));
  }
  if (streams_.empty()) {
    throw Error(
        Error::Kind::kInvalid,
        fmt::format("{} is not a recording: it holds no {} files; give the NAME.lap folder", path, kDataSuffix));
  }
  const bool recent = recently_written();
  for (const auto& stream : streams_) {
    const WriterInfo& writer = stream->writer();
    if (writer.role.empty()) continue;
    if (origin_.role.empty() || writer.wall_anchor < origin_.wall_anchor) origin_ = writer;
    if (!stream->closed() && writer.process.alive().value_or(recent)) live_.push_back(stream.get());
  }
  if (owner() != nullptr && owner()->closed()) live_.clear();
  count_missing_parts();
}

// For writers that we can't see. During a lap the monitor writes every second, but a network file system may show
// that to other hosts half a minute late.
bool Recording::recently_written() const {
  static const std::string this_host = ProcessIdentity::of_this_process().host;
  const Nanos now = wall_now();
  return std::ranges::any_of(streams_, [&](const auto& stream) {
    const WriterInfo& writer = stream->writer();
    const Nanos patience = (writer.process.host == this_host ? 3 : 60) * kSecond;
    // The row's own time as well, since a fresh copy of an old recording has fresh files.
    const double age = to_seconds(now) - to_seconds(writer.wall_anchor) -
                       (to_seconds(stream->latest()) - to_seconds(writer.monotonic_anchor));
    return now - stream->modified() < patience && age < to_seconds(patience);
  });
}

void Recording::count_missing_parts() {
  std::map<std::string, std::int64_t, std::less<>> sizes;
  for (const auto& stream : streams_) {
    sizes[stream->name()] = stream->size();
    for_each_row(*stream, tables::dropped(), [&](const Row& row) {
      lost_[row.string("what")] += std::clamp<std::int64_t>(row.integer("count").value_or(1), 0, INT32_MAX);
    });
    if (is_live(*stream)) continue;
    if (stream->cut_bytes() > 0) {
      ++lost_["damaged_chunks"];
      lost_["damaged_bytes"] += stream->cut_bytes();
    }
    // A joined process may end without notice, as forked workers do.
    const std::string& role = stream->writer().role;
    if (!stream->closed() && role != role::kProcess)
      ++lost_[role == role::kSampler ? "profile_ends" : "unfinished_files"];
  }
  if (owner() == nullptr) {
    lost_.try_emplace("unfinished_files", 1);
    return;
  }
  for_each_row(*owner(), tables::files(), [&](const Row& row) {
    const std::int64_t had = std::clamp<std::int64_t>(row.integer("bytes").value_or(0), 0, INT64_MAX >> 24);
    if (const std::int64_t has = sizes[row.string("name")]; has < had) lost_["missing_bytes"] += had - has;
  });
}

const Stream* Recording::owner() const {
  const auto found = std::ranges::find_if(streams_, [](const auto& s) { return s->writer().role == role::kOwner; });
  return found != streams_.end() ? found->get() : nullptr;
}

const Stream* Recording::monitor_of(const Stream& stream) const {
  const auto found = std::ranges::find_if(streams_, [&](const auto& other) {
    return other->writer().role == role::kMonitor && same_clock(other->writer(), stream.writer());
  });
  return found != streams_.end() ? found->get() : nullptr;
}

bool Recording::is_live(const Stream& stream) const { return std::ranges::find(live_, &stream) != live_.end(); }

Nanos Recording::since_start(const Stream& stream, Nanos time) const {
  const WriterInfo& writer = stream.writer();
  const auto wide = [](Nanos value) { return static_cast<long double>(value); };
  const long double since = same_clock(writer, origin_) ? wide(time) - wide(origin_.monotonic_anchor)
                                                        : wide(time) - wide(writer.monotonic_anchor) +
                                                              wide(writer.wall_anchor) - wide(origin_.wall_anchor);
  return static_cast<Nanos>(std::clamp(since, -wide(INT64_MAX / 4), wide(INT64_MAX / 4)));
}

}  // namespace laptime
