#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/series.h"

namespace laptime {

struct RecordedGpu {
  std::string host;
  std::int64_t index = 0;
  std::string vendor;
  std::string name;
  std::string id;
  Figure memory_bytes;
  Figure power_limit_w;
  bool includes_cpu = false;
};

// Answers what one host's samples say about a stretch of time.
class HostSamples {
 public:
  explicit HostSamples(const Stream& monitor);

  // The figures that only samples give.
  void add_sampled(Nanos from, Nanos to, Measures& measures);
  // Stand-ins for the exact figures of a lap that never reached its end.
  void add_stand_ins(Nanos from, Nanos to, Measures& measures);

  Series& series(const std::string& column);
  const std::vector<RecordedGpu>& gpus() const { return gpus_; }
  // What energy covers here: "cpu", "gpu0" and so on.
  const std::vector<std::string>& energy_sources() const { return energy_sources_; }

 private:
  void choose_energy_sources();

  const Stream* monitor_;
  std::map<std::string, Series> series_;
  std::vector<RecordedGpu> gpus_;
  std::vector<std::string> energy_sources_;
  std::vector<Series*> power_;
  std::vector<Series*> gpu_busy_;
  std::vector<Series*> gpu_memory_;
  Series* run_queue_;
  Series* throttled_;
};

}  // namespace laptime
