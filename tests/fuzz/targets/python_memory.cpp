#include "../../cpp/made_python.h"
#include "fuzz.h"

namespace laptime::fuzz {

void try_input(std::string_view bytes) {
  constexpr std::size_t kMostChanges = 32;
  for (const int minor : {11, 12, 14}) {
    MadePython memory(minor);
    plan_damage(memory, bytes.substr(0, 12 * kMostChanges));
    read_everything(memory);
  }
}

}  // namespace laptime::fuzz
