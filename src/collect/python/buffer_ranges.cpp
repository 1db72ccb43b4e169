#include "collect/python/buffer_ranges.h"

#include <algorithm>
#include <queue>
#include <tuple>

#include "collect/python/residency.h"

namespace laptime::inline collect::inline python {
namespace {

// The ranges that cover the sweep's position.
class OpenRanges {
 public:
  bool empty() const { return by_end_.empty(); }
  std::uint64_t first_end() const { return by_end_.top()->end; }

  void open(const BufferRange& range) {
    by_end_.push(&range);
    ++sources_[range.source];
    ++groups_[range.group];
  }

  void close_up_to(std::uint64_t position) {
    for (; !empty() && first_end() <= position; by_end_.pop()) {
      if (--sources_[by_end_.top()->source] == 0) sources_.erase(by_end_.top()->source);
      if (--groups_[by_end_.top()->group] == 0) groups_.erase(by_end_.top()->group);
    }
  }

  void name(BufferOwners& owners) const {
    owners.sources.clear();
    for (const auto& [source, count] : sources_) owners.sources.push_back(source);
    owners.group = groups_.begin()->first;
  }

 private:
  struct EndsLater {
    bool operator()(const BufferRange* one, const BufferRange* other) const { return one->end > other->end; }
  };

  std::priority_queue<const BufferRange*, std::vector<const BufferRange*>, EndsLater> by_end_;
  std::map<std::uint32_t, std::size_t> sources_;
  std::map<std::uint16_t, std::size_t> groups_;
};

}  // namespace

std::map<BufferOwners, HeldBytes> sweep_buffers(std::vector<BufferRange> ranges) {
  std::ranges::sort(ranges, {}, [](const BufferRange& range) { return std::pair(range.device, range.start); });
  const Residency residency;
  std::map<BufferOwners, HeldBytes> sums;
  OpenRanges open;
  BufferOwners owners;
  std::uint64_t position = 0;
  for (auto next = ranges.begin(); next != ranges.end() || !open.empty();) {
    if (open.empty()) std::tie(owners.device, position) = std::pair(next->device, next->start);
    const auto is_ahead = [&] { return next != ranges.end() && next->device == owners.device; };
    for (; is_ahead() && next->start == position; ++next) open.open(*next);
    const std::uint64_t end = is_ahead() ? std::min(open.first_end(), next->start) : open.first_end();
    open.name(owners);
    sums[owners] += owners.device == 0 ? residency.of(position, end)
                                       : HeldBytes{.resident = static_cast<std::int64_t>(end - position)};
    position = end;
    open.close_up_to(position);
  }
  return sums;
}

}  // namespace laptime::inline collect::inline python
