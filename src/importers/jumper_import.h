#pragma once

#include <string>

#include "importers/jumper_files.h"

namespace laptime {

// Writes a new recording and returns its path. Without `path` it goes to the default folder.
std::string write_imported(const JumperSession& session, const std::string& title,
                           const std::optional<std::string>& path);

}  // namespace laptime
