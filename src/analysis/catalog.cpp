#include "analysis/catalog.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <ranges>

#include "analysis/summary.h"
#include "base/file.h"
#include "recording/folder.h"

namespace laptime {
namespace {

std::vector<std::string> candidates(const std::string& folder) {
  std::vector<std::string> paths;
  for (const std::string& name : list_folder(folder)) {
    paths.push_back((std::filesystem::path(folder) / name).string());
  }
  return paths;
}

// Without opening them.
std::vector<CatalogEntry> by_last_write(const std::vector<std::string>& paths) {
  std::vector<CatalogEntry> entries;
  for (const std::string& path : paths) {
    CatalogEntry entry{.path = path};
    for (const std::string& name : data_files(path)) {
      struct stat file{};
      if (stat(fmt::format("{}/{}", path, name).c_str(), &file) != 0) continue;
      entry.bytes += file.st_size;
      entry.modified_wall = std::max(entry.modified_wall, file.st_mtim.tv_sec * kSecond + file.st_mtim.tv_nsec);
    }
    if (entry.modified_wall != 0) entries.push_back(entry);
  }
  std::ranges::stable_sort(entries, {}, &CatalogEntry::modified_wall);
  return entries;
}

void look_inside(CatalogEntry& entry) {
  try {
    const Recording recording(entry.path);
    const Summary summary = summarize(recording);
    entry.title = summary.header.title;
    entry.started_wall = summary.header.started_wall;
    if (summary.status) entry.status = *summary.status;
    entry.wall_s = summary.total[Measure::kWall];
    entry.laps = std::ssize(summary.laps);
    entry.live = recording.is_live();
  } catch (const Error& error) {
    entry.error = error.what();
  }
}

}  // namespace

std::vector<CatalogEntry> list_recordings(const std::string& folder) {
  std::vector<CatalogEntry> entries = by_last_write(candidates(folder));
  for (CatalogEntry& entry : entries) look_inside(entry);
  std::ranges::stable_sort(entries, {}, &CatalogEntry::started_wall);
  return entries;
}

std::string latest_recording(const std::string& folder) {
  const std::vector<CatalogEntry> entries = by_last_write(candidates(folder));
  if (entries.empty()) {
    throw Error(Error::Kind::kNotFound,
                fmt::format("{} holds no recording; name one, or make one with `laptime run`", folder));
  }
  return entries.back().path;
}

std::vector<CatalogEntry> clean_recordings(const std::string& folder, Nanos age, bool dry_run) {
  std::vector<CatalogEntry> removed;
  const Nanos now = wall_now();
  for (CatalogEntry& entry : by_last_write(candidates(folder))) {
    if (age > 0 && now - entry.modified_wall < age) continue;
    look_inside(entry);
    if (entry.live || entry.error || !entry.path.ends_with(kRecordingSuffix)) continue;
    if (!dry_run) remove_recording(entry.path);
    removed.push_back(entry);
  }
  return removed;
}

std::optional<std::string> take_unfinished(const std::string& folder, const std::string& notebook) {
  const auto marker = [](const std::string& path) { return fmt::format("{}/{}", path, kUnfinishedMarker); };
  std::vector<std::string> unfinished = candidates(folder);
  std::erase_if(unfinished, [&](const std::string& path) { return read_text(marker(path)) != notebook; });
  std::optional<std::string> latest;
  const std::vector<CatalogEntry> entries = by_last_write(unfinished);
  for (const CatalogEntry& entry : entries | std::views::reverse) {
    try {
      const Recording recording(entry.path);
      if (recording.owner() != nullptr && recording.is_live(*recording.owner())) continue;
      unlink(marker(entry.path).c_str());
      if (!latest) latest = entry.path;
    } catch (const Error&) {
      continue;  // `laptime list` shows it as unreadable
    }
  }
  return latest;
}

}  // namespace laptime
