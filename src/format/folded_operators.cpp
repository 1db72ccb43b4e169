#include "format/folded_operators.h"

#include "base/made_once.h"

namespace laptime::inline format::tables {

const Schema& operator_patterns() {
  return made_once([] {
    return Schema{
        "operator_patterns",
        {{"pattern"}, {"start_ppm"}, {"end_ppm"}, {"name"}, {"inputs"}, {"link_offset"}, {"pass"}, {"operators"}}};
  });
}

const Schema& folded_operators() {
  return made_once(
      [] { return Schema{"folded_operators", {{"length_ns"}, {"thread"}, {"pattern"}, {"scope"}, {"link"}}}; });
}

}  // namespace laptime::inline format::tables
