#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

namespace laptime::inline format {

// Finds by how much memory has grown under each line, from nothing but the changes of processes' sizes.
//
// It is a LIFO ledger: growth is a layer with its line's name, and shrinking takes off the newest layers, since
// temporaries go first. A line's figure is the most that its layers held at once. So a loop that makes and drops an
// array counts it once, and a line that frees what it took still shows it.
template <typename Line>
class GrowthLedger {
 public:
  void add(std::int64_t process, const Line& line, std::int64_t bytes) {
    std::vector<Layer>& layers = layers_[process];
    if (bytes > 0) {
      if (layers.empty() || layers.back().line != line) layers.push_back({line});
      layers.back().bytes += bytes;
      std::int64_t& peak = peaks_[line];
      peak = std::max(peak, held_[line] += bytes);
    }
    while (bytes < 0 && !layers.empty()) {
      const std::int64_t freed = std::min(layers.back().bytes, -bytes);
      bytes += freed;
      held_[layers.back().line] -= freed;
      layers.back().bytes -= freed;
      if (layers.back().bytes == 0) layers.pop_back();
    }
    if (layers.empty()) layers_.erase(process);
  }

  const std::map<Line, std::int64_t>& peaks() const { return peaks_; }
  const std::map<Line, std::int64_t>& held() const { return held_; }

 private:
  struct Layer {
    Line line;
    std::int64_t bytes = 0;
  };

  std::map<std::int64_t, std::vector<Layer>> layers_;  // by process
  std::map<Line, std::int64_t> held_;
  std::map<Line, std::int64_t> peaks_;
};

}  // namespace laptime::inline format
