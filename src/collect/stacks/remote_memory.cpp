#include "collect/stacks/remote_memory.h"

#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

namespace laptime::inline collect::inline stacks {

std::size_t ProcessMemory::read_all(std::span<const Extent> extents) {
  constexpr std::size_t kMostAtOnce = 64;
  refusal_ = 0;
  std::size_t done = 0;
  for (; borrowed_ && done < extents.size(); ++done) {
    const auto& [from, into] = extents[done];
    if (std::cmp_not_equal(pread(borrowed_.get(), into.data(), into.size(), static_cast<off_t>(from)), into.size()))
      return done;
  }
  while (done < extents.size()) {
    const std::span<const Extent> batch = extents.subspan(done, std::min(kMostAtOnce, extents.size() - done));
    std::array<iovec, kMostAtOnce> local{};
    std::array<iovec, kMostAtOnce> remote{};
    for (std::size_t index = 0; const auto& [from, into] : batch) {
      local[index] = {into.data(), into.size()};
      remote[index++] = {std::bit_cast<void*>(from), into.size()};
    }
    ssize_t bytes = process_vm_readv(pid_, local.data(), batch.size(), remote.data(), batch.size(), 0);
    if (bytes < 0 && errno != EFAULT) refusal_ = errno;
    for (const Extent& extent : batch) {
      bytes -= std::ssize(extent.into);
      if (bytes < 0) return done;
      ++done;
    }
  }
  return done;
}

void PageSnapshot::take(std::span<const Address> pages) {
  pages = pages.first(std::min(pages.size(), kMostPages));
  if (pages_.size() < pages.size()) pages_.resize(pages.size());
  std::array<RemoteMemory::Extent, kMostPages> extents;
  for (std::size_t index = 0; index < pages.size(); ++index) {
    pages_[index].start = pages[index];
    pages_[index].first_use = 0;
    extents[index] = {pages[index], pages_[index].bytes};
  }
  held_ = memory_->read_all(std::span(extents).first(pages.size()));
  last_ = uses_ = 0;
}

std::vector<Address> PageSnapshot::used() const {
  std::vector<Address> starts(uses_);
  for (std::size_t index = 0; index < held_; ++index) {
    if (pages_[index].first_use != 0) starts[pages_[index].first_use - 1] = pages_[index].start;
  }
  std::erase(starts, 0);
  return starts;
}

const char* PageSnapshot::at(Address from) {
  const Address start = from - (from % kPageBytes);
  if (start == 0) return nullptr;
  if (last_ >= held_ || pages_[last_].start != start) {
    for (last_ = 0; last_ < held_ && pages_[last_].start != start;) ++last_;
  }
  if (last_ == held_) {
    // A very deep stack goes through the last page's place.
    if (held_ == kMostPages) last_ = --held_;
    if (pages_.size() == held_) pages_.emplace_back();
    if (!memory_->read(start, pages_[last_].bytes)) return nullptr;
    pages_[last_].start = start;
    pages_[last_].first_use = 0;
    ++held_;
  }
  Page& page = pages_[last_];
  if (page.first_use == 0) page.first_use = ++uses_;
  return &page.bytes[from - start];
}

}  // namespace laptime::inline collect::inline stacks
