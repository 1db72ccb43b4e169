#pragma once

#include <string>
#include <vector>

#include "sensors/nvml.h"

namespace laptime {

// A whole GPU, or a MIG slice of one.
struct NvidiaDevice {
  nvmlDevice_t handle = nullptr;
  nvmlDevice_t board = nullptr;
  std::string name;
  std::string uuid;

  bool is_slice() const { return handle != board; }
};

// Those that CUDA_VISIBLE_DEVICES leaves, in its order. A GPU in MIG mode stands for its slices.
std::vector<NvidiaDevice> visible_nvidia_devices(Nvml& nvml);

}  // namespace laptime
