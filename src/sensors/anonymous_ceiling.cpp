#include "sensors/anonymous_ceiling.h"

#include <algorithm>
#include <utility>

#include "sensors/peak_estimator.h"
#include "sensors/proc_files.h"

namespace laptime {

void AnonymousCeiling::mark(Nanos now, Counts counts, std::int64_t unreclaimable_bytes) {
  older_ = std::exchange(newer_, {counts, unreclaimable_bytes});
  if (std::exchange(marked_, now) == 0) older_ = newer_;
}

std::int64_t AnonymousCeiling::bytes(Counts counts) const {
  // Some sandboxes count no faults, and a child that nobody reaps takes its count with it.
  if (marked_ == 0 || counts.faults == 0 || counts.faults < std::max(older_.counts.faults, newer_.counts.faults))
    return INT64_MAX;
  const std::int64_t faults = counts.faults - older_.counts.faults;
  const auto huge = std::clamp<std::int64_t>(counts.host_huge_faults - older_.counts.host_huge_faults, 0, faults);
  return older_.bytes + (faults - huge) * page_bytes() + huge * huge_page_bytes();
}

}  // namespace laptime
