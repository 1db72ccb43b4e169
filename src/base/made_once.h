// Lazy initialisation that is safe across fork. The guard of a function-local static is a lock: a child that is forked
// while another thread holds it would wait for it forever.
#pragma once

#include <atomic>
#include <memory>
#include <type_traits>

namespace laptime {

// Gives the result of `make`, a lambda without captures. Threads that race may each call it, and the first result wins.
// It is never destroyed, so it can be used while the process exits.
template <typename Make, typename Made = std::invoke_result_t<Make>>
  requires std::is_empty_v<Make>
const Made& made_once(Make make) {
  static constinit std::atomic<const Made*> kept = nullptr;
  const Made* known = kept.load(std::memory_order_acquire);
  if (known != nullptr) [[likely]]
    return *known;
  auto made = std::make_unique<const Made>(make());
  return kept.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
}

}  // namespace laptime
