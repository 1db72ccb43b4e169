#include "collect/python/residency.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/text.h"

namespace laptime::inline collect::inline python {
namespace {

// Of an entry of pagemap.
constexpr std::uint64_t kPresent = 1ULL << 63, kSwapped = 1ULL << 62, kFileOrShared = 1ULL << 61,
                        kExclusive = 1ULL << 56;
// A smaller block shares its pages with its neighbours, and is not worth a system call.
constexpr std::uint64_t kSmallestAsked = 64 << 10;

// Shared memory takes room even where only another process has touched it, which pagemap would not show.
std::uint64_t in_page_cache(std::uint64_t start, std::uint64_t end) {
  const auto page = static_cast<std::uint64_t>(getpagesize());
  std::array<unsigned char, 4096> states{};
  std::uint64_t resident = 0;
  for (std::uint64_t at = start / page; at * page < end;) {
    const std::uint64_t count = std::min<std::uint64_t>(states.size(), (end - 1) / page + 1 - at);
    if (mincore(std::bit_cast<void*>(at * page), count * page, states.data()) != 0) return end - start;
    for (std::size_t index = 0; index < count; ++index, ++at) {
      if ((states[index] & 1U) != 0) resident += std::min(end, (at + 1) * page) - std::max(start, at * page);
    }
  }
  return resident;
}

}  // namespace

Residency::Residency() : pagemap_(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC)) {
  const std::string smaps = read_text("/proc/self/smaps").value_or("");
  for (std::string_view rest = smaps; !rest.empty();) {
    std::string_view line = take_line(rest);
    std::string_view key = take_word(line);
    if (!key.ends_with(':')) {
      const auto start = parse_integer(take_until(key, '-'), 16);
      const auto end = parse_integer(key, 16);
      if (!start || !end) break;  // the kernel's own page, at the end
      skip_words(line, 4);
      const std::string_view path = trim(line);
      const bool is_memory = path.starts_with("/dev/") || path.starts_with("/memfd:") || path.starts_with("/SYSV") ||
                             path.starts_with("/anon_hugepage") || path.starts_with("[anon_shmem");
      areas_.push_back({static_cast<std::uint64_t>(*start), static_cast<std::uint64_t>(*end),
                        path.starts_with('/') && !is_memory, is_memory});
    } else if (!areas_.empty()) {
      Area& area = areas_.back();
      const std::int64_t kib = take_integer(line).value_or(0);
      if (key == (area.is_file ? "Anonymous:" : "Rss:") || key == "Swap:" || key.ends_with("_Hugetlb:"))
        area.own_kib += kib;
      if (key == "Shared_Clean:" || key == "Shared_Dirty:") area.shared_kib += kib;
    }
  }
}

std::uint64_t Residency::resident_in(const Area& area, std::uint64_t start, std::uint64_t end) const {
  if (area.is_shared_memory) return in_page_cache(start, end);
  if (area.own_kib == 0) return 0;
  const std::uint64_t unasked = area.is_file ? 0 : end - start;
  if (end - start < kSmallestAsked) return unasked;
  const auto page = static_cast<std::uint64_t>(getpagesize());
  std::array<std::uint64_t, 4096> entries{};
  std::uint64_t resident = 0;
  for (std::uint64_t at = start / page; at * page < end;) {
    const std::uint64_t count = std::min<std::uint64_t>(entries.size(), (end - 1) / page + 1 - at);
    const ssize_t got = pread(pagemap_.get(), entries.data(), count * 8, static_cast<off_t>(at * 8));
    if (got < 8) return unasked;
    for (std::size_t index = 0; index < static_cast<std::size_t>(got) / 8; ++index, ++at) {
      const std::uint64_t entry = entries[index];
      // A page that was only read is the kernel's page of zeros. Only one that a fork shares looks the same.
      const bool is_own =
          (entry & (kPresent | kFileOrShared)) == kPresent && ((entry & kExclusive) != 0 || area.shared_kib > 0);
      if (is_own || (entry & kSwapped) != 0) resident += std::min(end, (at + 1) * page) - std::max(start, at * page);
    }
  }
  return resident;
}

HeldBytes Residency::of(std::uint64_t start, std::uint64_t end) const {
  HeldBytes bytes;
  for (auto area = std::ranges::upper_bound(areas_, start, {}, &Area::end); area != areas_.end() && area->start < end;
       ++area) {
    const std::uint64_t from = std::max(start, area->start);
    const std::uint64_t to = std::min(end, area->end);
    (area->is_file ? bytes.mapped : bytes.untouched) +=
        static_cast<std::int64_t>(to - from - resident_in(*area, from, to));
  }
  bytes.resident = static_cast<std::int64_t>(end - start) - bytes.mapped - bytes.untouched;
  return bytes;
}

}  // namespace laptime::inline collect::inline python
