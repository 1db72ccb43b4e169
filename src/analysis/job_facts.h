#pragma once

#include "analysis/cluster_work.h"
#include "analysis/findings.h"

namespace laptime {

// What takes a look at all ranks together. It points into the recording and its summary.
struct JobFacts {
  const Clocks* clocks = nullptr;
  Balance balance;
  std::vector<Finding> findings;
  std::vector<ClusterWork> work;
};

inline JobFacts examine_job(const Recording& recording, const Summary& summary, const ModelSummary& model) {
  JobFacts facts{&recording.clocks(), find_balance(recording, summary, model), {}, cluster_work(recording, summary)};
  facts.findings = find_stragglers({&recording, &summary, &facts.balance});
  return facts;
}

}  // namespace laptime
