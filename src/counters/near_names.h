#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "counters/recipes.h"

namespace laptime {

// Up to three, the nearest first. Case does not matter.
std::vector<std::string> nearest_names(std::string_view name, const std::vector<std::string>& known);
// Such as "did you mean a, b or c? ", or empty.
std::string suggestion(std::string_view name, const std::vector<std::string>& known);

Error unknown_counter(const std::string& name, const CountingMachine& machine);

}  // namespace laptime
