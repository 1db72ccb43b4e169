#include "format/reader.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/error.h"
#include "base/parallel.h"
#include "format/folder.h"
#include "format/largest_time.h"
#include "format/process_tables.h"
#include "format/rows.h"
#include "format/spawned_ranks.h"
#include "format/tables.h"

namespace laptime::inline format {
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

constexpr Nanos kNetworkDelay = 60 * kSecond;

Nanos bounded(long double time) {
  constexpr auto kLargest = static_cast<long double>(kLargestTime);
  return static_cast<Nanos>(std::clamp(time, -kLargest, kLargest));
}

long double wide(Nanos time) { return static_cast<long double>(time); }

// A sole owner that has closed its file tells all but the other processes' laps, so the rest is not opened then.
std::vector<std::unique_ptr<Stream>> skim_files(const std::string& folder, const std::vector<std::string>& names) {
  std::vector<std::unique_ptr<Stream>> streams;
  Losses lost;
  for (const std::string& name : names) {
    if (name.starts_with(role::kOwner)) streams.push_back(Stream::skim(fmt::format("{}/{}", folder, name), lost));
  }
  const bool all_closed = std::ranges::all_of(streams, &Stream::closed);
  const bool is_imported = streams.size() == 1 && streams.front()->writer().process.pid == 0;
  const bool owner_tells = streams.size() == 1 && all_closed && !is_imported;
  for (const std::string& name : names) {
    const bool is_monitors = name.starts_with(role::kMonitor);
    const bool has_no_laps = is_monitors || name.starts_with(role::kTracer) || name.starts_with(role::kSampler);
    if (name.starts_with(role::kOwner) || (owner_tells && has_no_laps)) continue;
    const std::string path = fmt::format("{}/{}", folder, name);
    lost.clear();
    streams.push_back(Stream::skim(path, lost));
    // Only the monitor knows how an owner ended that left its file open, and the skim has passed over a schema.
    if (is_monitors && !all_closed && lost.contains("unreadable_chunks"))
      streams.back() = std::make_unique<Stream>(path, lost);
  }
  return streams;
}

}  // namespace

Recording::Recording(const std::string& path, Depth depth) : path_(path) {  // NOLINT(modernize-pass-by-value)
  open_streams(depth, nullptr);
  relate_streams();
}

Recording::Recording(const std::string& path, RecordingIndex& index) : path_(path) {  // NOLINT(modernize-pass-by-value)
  open_streams(Depth::kWhole, &index);
  relate_streams();
}

void Recording::relate_streams() {
  forget_outer_ranks();
  clocks_ = Clocks(streams_);
  std::optional<Nanos> origin;
  for (const auto& stream : streams_) {
    if (stream->writer().role.empty()) continue;
    const Nanos began = bounded(wide(stream->writer().monotonic_anchor) + wide(clocks_.of(*stream).offset()));
    origin = std::min(origin.value_or(began), began);
    if (stream->writer().role == role::kOwner) owners_.push_back(stream.get());
  }
  origin_ = origin.value_or(0);
  std::ranges::stable_sort(owners_, {}, [this](const Stream* owner) {
    return std::tuple(owner->writer().rank, clocks_.of(*owner).method, owner->writer().monotonic_anchor);
  });
  find_monitors();
  assign_spawned_ranks();
  find_live_streams();
  count_missing_parts();
}

void Recording::open_streams(Depth depth, RecordingIndex* index) {
  constexpr std::size_t kFewFiles = 32;
  const std::vector<std::string> names = data_files(path_);
  if (names.empty()) {
    require_folder(path_);
    throw Error(
        Error::Kind::kInvalid,
        fmt::format("{} is not a recording: it holds no {} files; give the NAME.lap folder", path_, kDataSuffix));
  }
  if (depth == Depth::kSkim) {
    streams_ = skim_files(path_, names);
    return;
  }
  streams_.resize(names.size());
  std::vector<Losses> losses(names.size());
  std::vector<StreamIndex*> indices(names.size());
  for (std::size_t file = 0; file < names.size() && index != nullptr; ++file) indices[file] = &(*index)[names[file]];
  for_each_in_parallel(names.size(), threads_for(names.size() / kFewFiles), [&](std::size_t file) {
    streams_[file] = std::make_unique<Stream>(fmt::format("{}/{}", path_, names[file]), losses[file], indices[file]);
    if (names.size() > kFewFiles) streams_[file]->release_pages();
  });
  for (const Losses& of_file : losses) {
    for (const auto& [what, count] : of_file) lost_[what] += count;
  }
}

void Recording::forget_outer_ranks() {
  for (const auto& stream : streams_) {
    std::map<std::optional<std::int64_t>, std::string_view> launchers;
    for_each_row(*stream, tables::rank_begins(), [&](const Row& row) {
      const std::string_view launcher = launchers[row.integer("id")] = row.text("launcher").value_or("");
      const auto outer = launchers.find(row.integer("inside"));
      if (outer != launchers.end() && outer->second != launcher) outer_launchers_.emplace(outer->second);
    });
  }
  for (const auto& stream : streams_) {
    if (is_outer(stream->writer().launcher)) stream->forget_rank();
  }
}

// A host has several after a restart, or when its ranks couldn't share one.
void Recording::find_monitors() {
  for (const Clock& clock : clocks_.all()) {
    std::vector<const Stream*> monitors = clock.streams;
    std::erase_if(monitors, [](const Stream* stream) { return stream->writer().role != role::kMonitor; });
    std::set<std::pair<const Stream*, std::optional<std::int64_t>>> served;
    for (const Stream* monitor : monitors) {
      for_each_row(*monitor, tables::served_processes(),
                   [&](const Row& row) { served.emplace(monitor, row.integer("pid")); });
    }
    for (const Stream* stream : clock.streams) {
      const auto distance = [&](const Stream* monitor) {
        const long double began = wide(stream->writer().monotonic_anchor);
        const long double apart = wide(monitor->writer().monotonic_anchor) - began;
        return std::tuple(monitor != stream, wide(monitor->latest()) < began,
                          monitor->writer().process.pid_namespace != stream->writer().process.pid_namespace,
                          !served.contains({monitor, stream->writer().process.pid}),
                          monitor->writer().monotonic_anchor > stream->latest() && apart > kSecond, std::abs(apart));
      };
      if (!monitors.empty()) monitors_[stream] = std::ranges::min(monitors, {}, distance);
    }
  }
}

void Recording::assign_spawned_ranks() {
  std::map<std::pair<const Stream*, std::int64_t>, std::int64_t> ranks;
  for (const SpawnedRank& one : spawned_ranks_in(*this)) ranks[{one.monitor, one.pid}] = one.rank;
  for (const auto& stream : streams_) {
    const auto found = ranks.find({monitor_of(*stream), stream->writer().process.pid});
    if (found != ranks.end() && stream->writer().role != role::kOwner) stream->assign_rank(found->second);
  }
}

void Recording::find_live_streams() {
  if (!owners_.empty() && std::ranges::all_of(owners_, &Stream::closed)) return;
  const bool recent = recently_written();
  std::map<const Clock*, Nanos> last_heard;
  Nanos newest = 0;
  for (const auto& stream : streams_) {
    Nanos& heard = last_heard[&clocks_.of(*stream)];
    heard = std::max(heard, since_start(*stream, stream->latest()));
    newest = std::max(newest, heard);
  }
  for (const auto& stream : streams_) {
    if (stream->writer().role.empty() || stream->closed()) continue;
    if (stream->writer().process.alive().value_or(recent && newest - last_heard[&clocks_.of(*stream)] < kNetworkDelay))
      live_.insert(stream.get());
  }
}

// For writers that we can't see. During a lap the monitor writes every second, but a network file system may show
// that to other hosts half a minute late.
bool Recording::recently_written() const {
  static const std::string this_host = ProcessIdentity::of_this_process().host;
  const Nanos now = wall_now();
  return std::ranges::any_of(streams_, [&](const auto& stream) {
    const WriterInfo& writer = stream->writer();
    const Nanos patience = writer.process.host == this_host ? 3 * kSecond : kNetworkDelay;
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
  std::map<std::string, std::int64_t> listed;
  for (const Stream* owner : owners_) {
    for_each_row(*owner, tables::files(), [&](const Row& row) {
      std::int64_t& had = listed[row.string("name")];
      had = std::clamp<std::int64_t>(row.integer("bytes").value_or(0), had, INT64_MAX >> 24);
    });
  }
  for (const auto& [name, had] : listed) {
    if (const std::int64_t has = sizes[name]; has < had) lost_["missing_bytes"] += had - has;
  }
}

const Stream* Recording::monitor_of(const Stream& stream) const {
  const auto found = monitors_.find(&stream);
  return found != monitors_.end() ? found->second : nullptr;
}

std::string Recording::version_of(const Stream& stream, std::optional<Nanos> until) const {
  return fmt::format("{} {} {} {} {} {};", stream.name(), stream.writer().wall_anchor,
                     until ? stream.rows_until(*until) : stream.size(), since_start(stream, 0),
                     stream.writer().rank.value_or(-1), is_live(stream));
}

Nanos Recording::since_start(const Stream& stream, Nanos time) const {
  return bounded(wide(time) + wide(clocks_.of(stream).offset()) - wide(origin_));
}

}  // namespace laptime::inline format
