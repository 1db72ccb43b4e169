#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

#include "base/cpus.h"

namespace laptime {

// As many as are `useful`, but at least one, and no more than the CPUs that this process may use.
inline std::size_t threads_for(std::size_t useful) {
  constexpr std::size_t kMost = 8;
  return std::clamp<std::size_t>(std::min(useful, affinity_of().size()), 1, kMost);
}

// The results of work(0) to work(parts - 1). Where no thread can be started, the caller's does the work.
template <typename Work>
auto in_parallel(std::size_t parts, const Work& work) {
  using Result = decltype(work(0));
  std::vector<std::future<Result>> others;
  for (std::size_t part = 1; part < parts; ++part) {
    others.push_back(std::async(std::launch::async | std::launch::deferred, work, part));
  }
  std::vector<Result> results;
  results.reserve(parts);
  results.push_back(work(0));
  for (auto& other : others) results.push_back(other.get());
  return results;
}

// Calls work(0) to work(count - 1), each on whichever thread is free. With 0 threads it chooses how many.
template <typename Work>
void for_each_in_parallel(std::size_t count, std::size_t threads, const Work& work) {
  std::atomic<std::size_t> next = 0;
  in_parallel(threads > 0 ? threads : threads_for(count), [&](std::size_t /*part*/) {
    for (std::size_t index = next++; index < count; index = next++) work(index);
    return true;
  });
}

}  // namespace laptime
