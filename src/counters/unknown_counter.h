#pragma once

#include <string>

#include "base/error.h"
#include "counters/recipes.h"

namespace laptime {

Error unknown_counter(const std::string& name, const CountingMachine& machine);

}  // namespace laptime
