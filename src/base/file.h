#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace laptime {

class FileDescriptor {
 public:
  FileDescriptor() = default;
  explicit FileDescriptor(int number) : number_(number) {}
  FileDescriptor(FileDescriptor&& other) noexcept : number_(other.release()) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~FileDescriptor();

  // Close-on-exec. On failure the result is false and errno is set.
  static FileDescriptor open(const std::string& path, int flags, mode_t mode = 0);

  int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

// A descriptor that lives inside the user's program, which may close it and get its number again for a file of its
// own. Once that has happened it is never used or closed. It also stays clear of the standard streams' numbers.
class GuardedDescriptor {
 public:
  GuardedDescriptor() = default;
  explicit GuardedDescriptor(FileDescriptor descriptor);
  GuardedDescriptor(GuardedDescriptor&&) noexcept = default;
  GuardedDescriptor& operator=(GuardedDescriptor&& other) noexcept;
  ~GuardedDescriptor() { get(); }

  // -1 once the descriptor is no longer ours.
  int get();

 private:
  FileDescriptor descriptor_;
  dev_t device_ = 0;
  ino_t inode_ = 0;
};

// What this thread has read and written through the functions below. The kernel charges it to the user's process,
// so laps take it off again.
struct OwnTraffic {
  std::int64_t read_bytes = 0;
  std::int64_t write_bytes = 0;
  std::int64_t read_calls = 0;
  std::int64_t write_calls = 0;
};
// With all that other threads have handed over.
OwnTraffic take_own_traffic();
// For a thread of ours, which begins no laps.
void hand_over_own_traffic();

// One call of read().
ssize_t read_own(int descriptor, void* buffer, std::size_t bytes);
// Returns 0 or an errno.
int write_all(int descriptor, std::string_view bytes);

// How a file of /proc or /sys hands out its text.
enum class Delivery : std::uint8_t {
  kAtOnce,    // a short read is the end
  kByRecord,  // as many short lines as fit a page, so a read of under half a page is the end
  kUnknown,   // only an empty read is the end
};

// Reads from offset 0. The view lasts until this thread's next read.
std::optional<std::string_view> read_from_start(int descriptor, Delivery delivery);

std::optional<std::string> read_text(const std::string& path);
// The first line, without the space around it.
std::optional<std::string> read_line(const std::string& path);
std::optional<std::int64_t> read_integer(const std::string& path);
bool path_exists(const std::string& path);
// Sorted names; empty if the folder can't be listed.
std::vector<std::string> list_folder(const std::string& path);

// A file of /proc or /sys that is read again and again. Keeping it open makes a read three times cheaper.
class PolledFile {
 public:
  enum class Keep : std::uint8_t { kOpen, kClosed };

  PolledFile() = default;
  explicit PolledFile(std::string path, Keep keep = Keep::kOpen, Delivery delivery = Delivery::kAtOnce)
      : path_(std::move(path)), keep_(keep), delivery_(delivery) {}

  // The view lasts until this thread's next read.
  std::optional<std::string_view> read();
  // Empty unless the file holds one number that a kernel can have counted.
  std::optional<std::int64_t> read_count();
  const std::string& path() const { return path_; }

 private:
  std::string path_;
  Keep keep_ = Keep::kOpen;
  Delivery delivery_ = Delivery::kAtOnce;
  FileDescriptor descriptor_;
};

}  // namespace laptime
