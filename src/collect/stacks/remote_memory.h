// Another process's memory. It changes while it is read, and may hold anything, so nothing in it is trusted.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <array>
#include <bit>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "base/file.h"
#include "collect/sampler/own_memory.h"

namespace laptime::inline collect::inline stacks {

class RemoteMemory {
 public:
  struct Extent {
    Address from = 0;
    std::span<char> into;
  };

  RemoteMemory() = default;
  RemoteMemory(const RemoteMemory&) = delete;
  RemoteMemory& operator=(const RemoteMemory&) = delete;
  virtual ~RemoteMemory() = default;

  // In order, and as nearly at once as it can. Gives how many it has read whole before the first that fails.
  virtual std::size_t read_all(std::span<const Extent> extents) = 0;

  bool read(Address from, std::span<char> into) { return read_all(std::array{Extent{from, into}}) == 1; }
  template <typename Value>
  std::optional<Value> load(Address from) {
    Value value{};
    return read(from, {reinterpret_cast<char*>(&value), sizeof value}) ? std::optional(value) : std::nullopt;
  }
  // 0 if it can't be read.
  Address pointer(Address from) { return load<Address>(from).value_or(0); }
};

// Through process_vm_readv, which neither stops the process nor sends it a signal.
class ProcessMemory final : public RemoteMemory {
 public:
  explicit ProcessMemory(pid_t pid) : pid_(pid) {}

  std::size_t read_all(std::span<const Extent> extents) override;
  // From now on through this /proc/PID/mem, which an ancestor of the process has opened. It reads nothing after an
  // exec.
  void borrow(FileDescriptor memory) { borrowed_ = std::move(memory); }
  // The errno with which Linux refused the last read, or 0. A bad address is no refusal.
  int refusal() const { return refusal_; }

 private:
  pid_t pid_;
  FileDescriptor borrowed_;
  int refusal_ = 0;
};

// Copies of the pages that a walk touches. A walk mostly touches those of the walk before, so they are fetched in one
// call, which is cheaper than one for each, and leaves the program a microsecond to change them.
class PageSnapshot {
 public:
  explicit PageSnapshot(RemoteMemory& memory) : memory_(&memory) {}

  // Forgets the earlier copies.
  void take(std::span<const Address> pages);
  // Those read from since then, in the order of their first use.
  std::vector<Address> used() const;
  // `from` must be aligned, so that the value lies in one page.
  template <typename Value>
  std::optional<Value> load(Address from) {
    const char* bytes = from % sizeof(Value) == 0 ? at(from) : nullptr;
    if (bytes == nullptr) return std::nullopt;
    std::array<char, sizeof(Value)> copy{};
    std::copy_n(bytes, copy.size(), copy.begin());
    return std::bit_cast<Value>(copy);
  }

 private:
  static constexpr std::size_t kPageBytes = 4096;
  static constexpr std::size_t kMostPages = 64;
  struct Page {
    Address start = 0;
    std::size_t first_use = 0;  // counts from 1
    std::array<char, kPageBytes> bytes{};
  };

  const char* at(Address from);

  RemoteMemory* memory_;
  std::deque<Page> pages_;
  std::size_t held_ = 0;
  std::size_t last_ = 0;
  std::size_t uses_ = 0;
};

}  // namespace laptime::inline collect::inline stacks
