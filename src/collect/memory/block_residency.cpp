#include "collect/memory/block_residency.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <vector>

#include "base/file.h"

namespace laptime::inline collect::inline memory {
namespace {

constexpr std::size_t kPagesPerCall = 16'384;
constexpr std::size_t kProbes = 32;
constexpr std::int64_t kSmallestProbed = std::int64_t{8} << 20;

// A page that was only read is the kernel's shared page of zeros. mincore counts it, but it is not the process's own.
class ZeroPageTest {
 public:
  bool operator()(Address page, Address page_size) {
    constexpr int kPresent = 63;
    constexpr int kExclusive = 56;
    if (read_own<std::array<std::uint64_t, 8>>(page) != std::array<std::uint64_t, 8>{}) return false;
    if (!pagemap_) pagemap_ = FileDescriptor::open("/proc/self/pagemap", O_RDONLY);
    std::uint64_t entry = 0;
    if (pread(pagemap_.get(), &entry, sizeof entry, static_cast<off_t>(page / page_size * sizeof entry)) <= 0)
      return false;
    return (entry >> kPresent & 1) != 0 && (entry >> kExclusive & 1) == 0;
  }

 private:
  FileDescriptor pagemap_;
};

}  // namespace

std::optional<std::int64_t> resident_bytes_of(Address block, std::int64_t bytes) {
  const auto page_size = static_cast<Address>(sysconf(_SC_PAGESIZE));
  // Its first and last pages may be a neighbour's too.
  const Address first = (block + page_size - 1) / page_size;
  const Address end = (block + static_cast<Address>(bytes)) / page_size;
  if (end <= first) return bytes;
  const std::size_t pages = end - first;
  const std::size_t probe_step = bytes >= kSmallestProbed ? pages / kProbes + 1 : 0;
  std::vector<unsigned char> states(std::min(pages, kPagesPerCall));
  ZeroPageTest is_zero_page;
  std::size_t present = 0;
  std::size_t probes = 0;
  std::size_t zero_pages = 0;
  for (std::size_t done = 0, next_probe = probe_step / 2; done < pages; done += states.size()) {
    states.resize(std::min(states.size(), pages - done));
    if (mincore(std::bit_cast<void*>((first + done) * page_size), states.size() * page_size, states.data()) != 0)
      return errno == ENOMEM ? std::nullopt : std::optional(bytes);
    for (const unsigned char state : states) present += state & 1U;
    for (; probe_step != 0 && next_probe < done + states.size(); next_probe += probe_step) {
      if ((states[next_probe - done] & 1U) == 0) continue;
      ++probes;
      zero_pages += static_cast<std::size_t>(is_zero_page((first + next_probe) * page_size, page_size));
    }
  }
  const double own = probes > 0 ? 1 - static_cast<double>(zero_pages) / static_cast<double>(probes) : 1;
  return static_cast<std::int64_t>(static_cast<double>(bytes) * own * static_cast<double>(present) /
                                   static_cast<double>(pages));
}

}  // namespace laptime::inline collect::inline memory
