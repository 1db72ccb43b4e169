#pragma once

#include <string>

namespace laptime {

// Tries every sensor as a recording would, and says in JSON what works, why the rest doesn't, and the remedy.
std::string diagnose();

}  // namespace laptime
