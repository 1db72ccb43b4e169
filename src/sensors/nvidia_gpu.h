#pragma once

#include "sensors/gpu.h"

namespace laptime {

Gpus find_nvidia_gpus(Inventory& inventory);

}  // namespace laptime
