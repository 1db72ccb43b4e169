#include "collect/memory/block_residency.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <span>
#include <utility>
#include <vector>

#include "base/file.h"

namespace laptime::inline collect::inline memory {
namespace {

constexpr std::size_t kPagesPerCall = 16'384;
constexpr std::size_t kProbes = 32;
constexpr std::int64_t kSmallestProbed = std::int64_t{8} << 20;

using PageHead = std::array<std::uint64_t, 8>;

// A page that was only read is the kernel's shared page of zeros. mincore counts it, but it is not the process's own.
std::size_t count_zero_pages(std::span<const iovec> probes, Address page_size) {
  constexpr int kPresent = 63;
  constexpr int kExclusive = 56;
  // One call for all, since the call costs more than the copy. It stops at a page that can't be read.
  std::array<PageHead, kProbes> heads{};
  const iovec local{heads.data(), probes.size() * sizeof(PageHead)};
  const ssize_t copied = process_vm_readv(getpid(), &local, 1, probes.data(), probes.size(), 0);
  FileDescriptor pagemap;
  std::size_t count = 0;
  for (std::size_t index = 0; std::cmp_less(index * sizeof(PageHead), copied); ++index) {
    if (heads[index] != PageHead{}) continue;
    if (!pagemap) pagemap = FileDescriptor::open("/proc/self/pagemap", O_RDONLY);
    std::uint64_t entry = 0;
    const auto place = static_cast<off_t>(address_of(probes[index].iov_base) / page_size * sizeof entry);
    if (pread(pagemap.get(), &entry, sizeof entry, place) <= 0) break;
    if ((entry >> kPresent & 1) != 0 && (entry >> kExclusive & 1) == 0) ++count;
  }
  return count;
}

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
  std::vector<iovec> probes;
  std::size_t present = 0;
  for (std::size_t done = 0, next_probe = probe_step / 2; done < pages; done += states.size()) {
    states.resize(std::min(states.size(), pages - done));
    if (mincore(std::bit_cast<void*>((first + done) * page_size), states.size() * page_size, states.data()) != 0)
      return errno == ENOMEM ? std::nullopt : std::optional(bytes);
    for (const unsigned char state : states) present += state & 1U;
    for (; probe_step != 0 && next_probe < done + states.size(); next_probe += probe_step) {
      if ((states[next_probe - done] & 1U) != 0)
        probes.push_back({std::bit_cast<void*>((first + next_probe) * page_size), sizeof(PageHead)});
    }
  }
  const double own = probes.empty() ? 1
                                    : 1 - static_cast<double>(count_zero_pages(probes, page_size)) /
                                              static_cast<double>(probes.size());
  return static_cast<std::int64_t>(static_cast<double>(bytes) * own * static_cast<double>(present) /
                                   static_cast<double>(pages));
}

}  // namespace laptime::inline collect::inline memory
