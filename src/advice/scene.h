// All that a rule may know of one lap.
#pragma once

#include <functional>
#include <span>

#include "advice/finding.h"
#include "analysis/model_summary.h"
#include "bench/roofline.h"
#include "recording/signals.h"

namespace laptime::advice {

struct Moment {
  double time_s = 0;
  Signals signals;
};

// Some of the samples of a stretch, or all of them.
class Curve {
 public:
  explicit Curve(std::span<const Moment> moments) : moments_(moments) {}

  std::size_t size() const { return moments_.size(); }
  double seconds() const { return size() < 2 ? 0 : moments_.back().time_s - moments_.front().time_s; }
  // From the first to the last moment at which it is known.
  Figure growth(Signal signal) const;
  Figure rate(Signal signal) const;
  Figure highest(Signal signal) const;
  Figure first(Signal signal) const { return moments_.empty() ? std::nullopt : moments_.front().signals[signal]; }
  // The part between two shares of its moments.
  Curve part(double from, double to) const;
  // Neighbours share a moment. Each takes at least that long, so that slowly read totals show in it.
  std::vector<Curve> pieces(double least_s) const;

 private:
  std::span<const Moment> moments_;
};

struct Scene {
  double wall_s = 0;
  std::vector<Moment> moments;
  Figure cpus;
  Figure memory_limit_bytes;
  Figure peak_memory_bytes;
  bool ran_out_of_memory = false;
  bool is_whole_program = false;
  bool has_ranks = false;
  // Of this lap alone. Null where nothing was profiled or imported.
  const ModelSummary* model = nullptr;
  const bench::Roof* roof = nullptr;

  Curve curve() const { return Curve(moments); }
  // Enough to tell a habit from a moment.
  bool is_well_sampled() const { return moments.size() >= 8 && curve().seconds() >= std::max(0.7, wall_s / 2); }
  bool has_samples() const { return model != nullptr && model->samples.samples >= 30; }
  bool has_devices() const { return model != nullptr && !model->devices.empty(); }

  // Whether saving so much would be worth a user's time.
  bool is_worth(double saving_s) const;
  Finding delay(std::string_view id, double saving_s, std::string evidence, std::string advice) const;
  // The user's line with most time in these states, if it has a good part of it.
  std::optional<SourcePlace> busiest_line(std::initializer_list<SampleState> states) const;
  SourcePlace place_of(const CodeLine& code) const;
};

// The typical step: medians, so that warm-up, validation and checkpoints don't count.
struct Steps {
  double count = 0;  // of one rank
  double wall_s = 0;
  double total_s = 0;  // of all, with none counted at more than thrice the typical one
  std::array<double, kPhases> phases_s{};

  double operator[](Phase phase) const { return phases_s[static_cast<std::size_t>(phase)]; }
};

// Empty below three steps.
std::optional<Steps> typical_step(const Scene& scene);

// The mean over the devices that did any real work, in seconds.
double device_mean(const Scene& scene, const std::function<Nanos(const DeviceUse&)>& time);

// Calls `visit` for each place at which samples were taken, with its stack from the innermost frame outwards.
using Frames = std::span<const CodeLine>;
void for_each_stack(const ModelSummary& model,
                    const std::function<void(Frames, ThreadGroup, const Hotspot&, double seconds)>& visit);

// CPU time that did something, by the profile: without spinning.
double useful_cpu_s(const Scene& scene);

std::string percent(double share);

}  // namespace laptime::advice
