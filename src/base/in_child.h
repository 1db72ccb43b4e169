#pragma once

#include <functional>
#include <optional>
#include <string>

namespace laptime {

// Runs `work` in a forked child that prints nothing, for a library that may crash. Returns why it failed, if it did.
std::optional<std::string> in_child(const std::function<void()>& work);

}  // namespace laptime
