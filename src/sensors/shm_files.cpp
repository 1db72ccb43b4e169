#include "sensors/shm_files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "base/units.h"

namespace laptime {
namespace {

// Empty if there are too many to list at a sample.
std::optional<std::int64_t> bytes_of_own_files(const std::string& folder) {
  constexpr int kMostEntries = 1000;
  constexpr std::int64_t kBlockBytes = 512;
  std::error_code error;
  std::filesystem::recursive_directory_iterator entry(
      folder, std::filesystem::directory_options::skip_permission_denied, error);
  std::int64_t bytes = 0;
  for (int count = 0; !error && entry != std::filesystem::end(entry); entry.increment(error)) {
    if (++count > kMostEntries) return std::nullopt;
    struct stat file{};
    if (lstat(entry->path().c_str(), &file) == 0 && file.st_uid == geteuid()) bytes += file.st_blocks * kBlockBytes;
  }
  return error ? std::nullopt : std::optional(bytes);
}

}  // namespace

std::int64_t ShmFiles::growth(std::int64_t host_shared_bytes) {
  if (shared_when_listed_ && std::abs(host_shared_bytes - *shared_when_listed_) < kMebibyte) return 0;
  shared_when_listed_ = host_shared_bytes;
  const std::optional<std::int64_t> before = std::exchange(bytes_, bytes_of_own_files(folder_));
  return before && bytes_ ? std::max<std::int64_t>(*bytes_ - *before, 0) : 0;
}

}  // namespace laptime
