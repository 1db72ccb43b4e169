#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace laptime {

// Follows the size of this user's files in /dev/shm. It shows those that were filled by fallocate() or through a brief
// mapping, which leave no trace in the program's own counters.
class ShmFiles {
 public:
  explicit ShmFiles(std::string folder) : folder_(std::move(folder)) {}

  // Since the call before. The folder is listed only when the host's shared memory has moved.
  std::int64_t growth(std::int64_t host_shared_bytes);

 private:
  std::string folder_;
  std::optional<std::int64_t> shared_when_listed_;
  std::optional<std::int64_t> bytes_;
};

}  // namespace laptime
