#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace laptime {

// Such as "did you mean a, b or c? ", or empty. Case does not matter.
std::string suggestion(std::string_view name, const std::vector<std::string>& known);

}  // namespace laptime
