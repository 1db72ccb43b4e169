#pragma once

#include "advice/job_facts.h"
#include "views/footer.h"
#include "views/report_text.h"

namespace laptime {

// Of bounded size, however many ranks there are. All parts are empty for a single process.
struct RanksView {
  std::vector<Twin> charts;
  std::vector<ReportText> tables;
};

RanksView ranks_view(const Summary& summary, const ModelSummary& model, const JobFacts& facts);

}  // namespace laptime
