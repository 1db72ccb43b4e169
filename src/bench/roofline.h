// Places a profile's operators and layers under a device's ceilings.
#pragma once

#include <map>

#include "analysis/model_summary.h"
#include "bench/result.h"

namespace laptime::bench {

struct Slope {
  std::string level;
  double bytes_per_s = 0;
  std::optional<double> capacity;
};

struct Roof {
  std::string device;
  bool is_measured = true;  // else from a data sheet
  std::optional<double> threads;
  std::map<std::string, double> peaks;  // by type
  std::vector<Slope> slopes;            // the nearest first, and memory last

  // A type that the device lacks is worked on as fp32.
  double peak(std::string_view type) const;
  // The nearest level that can hold that much.
  const Slope& slope_for(double bytes) const;
};

// Of the device that did the model's work. `machine` may be null. Empty if nothing is known of that device.
std::optional<Roof> roof_for(const ModelSummary& model, const Json& machine);

struct Placed {
  std::string name;
  std::string type;
  double seconds = 0;
  double flops = 0;
  double bytes = 0;
  double least_s = 0;  // if every call ran at its ceiling
  std::string bound;   // "compute" or a level: what makes up most of that

  double intensity() const { return flops / bytes; }
  double rate() const { return flops / seconds; }
};

struct Roofline {
  Roof roof;
  // Most time first.
  std::vector<Placed> operators;
  std::vector<Placed> layers;  // by their own operators, forward and backward
  double covered = 0;          // the share of all operators' time that is placed
};

Roofline place_under(const Roof& roof, const ModelSummary& model);

}  // namespace laptime::bench
