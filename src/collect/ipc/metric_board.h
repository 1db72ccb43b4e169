// The newest value of each of the user's own metrics, for the monitor to sample. It lies in shared memory that starts
// as zeros, and has no locks: a slot's first count of changes publishes its name.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <span>
#include <string_view>

namespace laptime::inline collect::inline ipc {

inline constexpr std::size_t kLongestMetricName = 200;

class MetricBoard {
 public:
  struct Slot {
    std::atomic<std::int64_t> changes;
    std::atomic<double> value;
    std::array<char, kLongestMetricName + 1> stored_name;

    std::string_view name() const {
      return {stored_name.begin(), std::find(stored_name.begin(), stored_name.end() - 1, '\0')};
    }
  };

  // Does nothing for a new name once all slots are taken. Two processes may each take one for the same name.
  void set(std::string_view name, double value) {
    const std::span<Slot> known = slots();
    const auto found =
        std::ranges::find_if(known, [&](const Slot& slot) { return slot.changes > 0 && slot.name() == name; });
    const std::size_t index = found != known.end() ? static_cast<std::size_t>(found - known.begin()) : taken_++;
    if (index >= slots_.size()) return;
    if (found == known.end()) name.copy(slots_[index].stored_name.data(), kLongestMetricName);
    slots_[index].value = value;
    ++slots_[index].changes;
  }

  std::span<Slot> slots() { return std::span(slots_).first(std::min<std::size_t>(taken_, slots_.size())); }

 private:
  std::atomic<std::size_t> taken_;
  std::array<Slot, 64> slots_;
};

}  // namespace laptime::inline collect::inline ipc
