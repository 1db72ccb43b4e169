// Finds what held up a recording's laps.
#pragma once

#include "advice/finding.h"
#include "analysis/balance.h"
#include "base/json.h"

namespace laptime {

struct Evidence {
  const Recording* recording = nullptr;
  const Summary* summary = nullptr;
  const ModelSummary* model = nullptr;  // of the whole recording; null to have each lap's read by itself
  const Balance* balance = nullptr;
  const Json* ceilings = nullptr;  // a result of `bench machine`, if there is one
};

// Ranked.
std::vector<Finding> advise(const Evidence& evidence);

// The same for the last cell as a whole. It needs no balance.
std::vector<Finding> advise_last_cell(const Evidence& evidence);

// One for each job in the recording that some ranks held up.
std::vector<Finding> find_stragglers(const Evidence& evidence);

}  // namespace laptime
