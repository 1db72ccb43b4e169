// Finds the line that takes memory in a loop, where that line is quick and the samples fall on its slow neighbours.
//
// While memory grows, it is also read just before each stack. A line is caught if memory grows in those microseconds,
// which happens in proportion to what the line takes. Growth under a line that has often been looked at and hardly ever
// caught goes to the line that has been caught most in the meantime.
#pragma once

#include <map>

#include "base/clock.h"
#include "collect/stacks/growth_splitter.h"

namespace laptime::inline collect::inline stacks {

class GrowthWitness {
 public:
  // Whether memory has grown of late. If not, it forgets what it has seen.
  bool wants_look(Nanos now);
  void add_look(Nanos now, StackId line, bool is_caught);
  void reassign(GrowthSplitter::Change& change);

 private:
  struct Looks {
    Nanos first = 0;
    Nanos last_caught = 0;
    int all = 0;
    int caught = 0;
  };

  std::optional<Nanos> last_growth_;
  std::map<StackId, Looks> looks_;
};

}  // namespace laptime::inline collect::inline stacks
