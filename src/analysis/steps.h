#pragma once

#include "recording/operator_log.h"

namespace laptime {

// Numbers the steps that have no name. If the log has no steps, it adds them on a thread of their own: a step then ends
// with the optimizers' updates that follow a backward pass. The log is sorted, and stays so.
void complete_steps(OperatorLog& log);

}  // namespace laptime
