#pragma once

#include "analysis/variables/batch_fit.h"
#include "report/document.h"

namespace laptime::inline report {

// What stands under the traceback of a failed allocation.
Document out_of_memory_sections(const Census& census, const FailedStep& step, const DeviceRoom& room,
                                const AllocationFailure& failure);

}  // namespace laptime::inline report
