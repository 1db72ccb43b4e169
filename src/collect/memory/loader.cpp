#include "collect/memory/loader.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <thread>

#include "base/clock.h"

namespace laptime::inline collect::inline memory {
namespace {

constinit std::atomic<int> forks_under_way = 0;
constinit std::atomic<int> walks_begun = 0;
constinit std::atomic<int> walks_with_lock = 0;

// Never for long: the other side may be waiting for this thread's GIL.
void wait_while(const auto& is_blocked, Nanos patience) {
  for (const Nanos end = monotonic_now() + patience; is_blocked() && monotonic_now() < end;)
    std::this_thread::sleep_for(std::chrono::microseconds(100));
}

void before_fork() {
  ++forks_under_way;
  wait_while([] { return walks_begun > 0; }, 200 * kMillisecond);
  wait_while([] { return walks_with_lock > 0; }, 10 * kSecond);
}

[[maybe_unused]] const int waits_for_walks =
    pthread_atfork(before_fork, [] { --forks_under_way; }, [] { forks_under_way = walks_begun = walks_with_lock = 0; });

// For each library, or for the first alone.
template <int kStops, typename Visit>
void walk(Visit visit) {
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t /*size*/, void* state) {
        (*static_cast<Visit*>(state))(*library);
        return kStops;
      },
      &visit);
}

}  // namespace

ListEnd ListEnd::now() {
  const link_map* last = _r_debug.r_map;
  while (last->l_next != nullptr) last = last->l_next;
  ListEnd end;
  end.entry_ = address_of(last);
  end.base_ = last->l_addr;
  return end;
}

bool ListEnd::has_moved() const {
  const auto entry = read_own<link_map>(entry_);
  const auto before = entry ? read_own<link_map>(address_of(entry->l_prev)) : std::nullopt;
  return !entry || !before || entry->l_next != nullptr || entry->l_addr != base_ ||
         address_of(before->l_next) != entry_;
}

// The lock is recursive, so the work may walk the list itself.
void with_loader_lock(const std::function<void()>& work) {
  for (++walks_begun; forks_under_way > 0; ++walks_begun) {
    --walks_begun;
    wait_while([] { return forks_under_way > 0; }, kSecond);
  }
  bool had_lock = false;
  walk<1>([&](const dl_phdr_info& /*program*/) {
    had_lock = true;
    ++walks_with_lock;
    work();
  });
  walks_with_lock -= static_cast<int>(had_lock);
  --walks_begun;
}

void for_each_library(const std::function<void(const dl_phdr_info&)>& visit) { walk<0>(std::cref(visit)); }

std::uint64_t count_of_loads() {
  std::uint64_t loads = 0;
  walk<1>([&](const dl_phdr_info& program) { loads = program.dlpi_adds; });
  return loads;
}

// dladdr takes the lock that dlopen holds until its constructors have run.
void wait_for_loads() {
  Dl_info place{};
  dladdr(reinterpret_cast<void*>(wait_for_loads), &place);
}

}  // namespace laptime::inline collect::inline memory
