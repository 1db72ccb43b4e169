#pragma once

#include <optional>
#include <string>

namespace laptime {

// By its first bytes.
bool is_otf2_anchor(const std::string& path);

// Makes a recording, at `path` or in the default folder, and returns where. It forks, so that a damaged archive that
// crashes the library gets a message too. Throws, leaving nothing behind.
std::string import_otf2(const std::string& anchor, const std::optional<std::string>& path, const std::string& library);

}  // namespace laptime
