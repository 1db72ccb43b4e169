#pragma once

#include <string>
#include <vector>

#include "analysis/diff/diff.h"
#include "analysis/diff/memory_diff.h"
#include "analysis/diff/regressions.h"
#include "report/document.h"

namespace laptime::inline report {

// With `regressions`, as a gate has found them.
std::string diff_json(const std::vector<LapDiff>& comparisons, std::span<const LineDiff> lines,
                      const std::vector<Regression>* regressions = nullptr);
// One line that says whether the gate holds.
std::string describe_regressions(std::span<const Regression> regressions, double threshold);

// A row for each measure of one comparison, or for each of several comparisons.
Section diff_section(const std::string& heading, const std::vector<LapDiff>& comparisons);

}  // namespace laptime::inline report
