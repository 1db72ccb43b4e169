#pragma once

#include <string>

#include "advice/job_facts.h"
#include "analysis/call_summary.h"
#include "analysis/summary.h"
#include "base/json.h"

namespace laptime {

// The layout is in docs/reference.md.
std::string report_json(const Summary& summary, const CallSummary& calls, const ModelSummary& model,
                        const JobFacts& facts, const Json& more = Json::object());

}  // namespace laptime
