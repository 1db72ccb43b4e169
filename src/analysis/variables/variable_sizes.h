// Sums a census by name, by library and by kind of holder.
#pragma once

#include <map>

#include "format/census.h"

namespace laptime::inline analysis::inline variables {

struct DeviceBytes {
  void add(const Holding& holding) { devices[holding.device] += holding.bytes; }
  HeldBytes host() const;
  std::int64_t on_gpus() const;
  std::int64_t resident() const { return host().resident + on_gpus(); }

  std::map<std::string, HeldBytes> devices;
};

struct VariableSize {
  const Holder* holder = nullptr;
  DeviceBytes held;
  DeviceBytes alone;
  std::vector<std::pair<const Holder*, std::int64_t>> shared;  // the most first
  std::int64_t pinned_bytes = 0;                               // of buffers of which no name shows more than a little
};

struct LibrarySize {
  const MemoryGroup* group = nullptr;
  std::string device;
  HeldBytes bytes;
};

// It points into the census.
struct VariableSizes {
  std::vector<VariableSize> variables;  // the largest first
  std::vector<LibrarySize> libraries;   // likewise
  DeviceBytes total;
  DeviceBytes only_outputs;
  DeviceBytes outputs_and_variables;
  DeviceBytes only_traceback;  // or outputs with it
};

VariableSizes size_variables(const Census& census);

}  // namespace laptime::inline analysis::inline variables
