// The report's wording. A front end only lays it out.
#pragma once

#include <string>
#include <vector>

#include "analysis/summary.h"

namespace laptime {

struct ReportText {
  std::vector<std::string> heading;
  std::vector<std::string> columns;
  // Runs of a region in the same place share a row. The last row is the total.
  std::vector<std::vector<std::string>> rows;
  std::vector<std::string> alerts;
  std::vector<std::string> footnotes;
};

ReportText report_text(const Summary& summary);

// One line each.
std::string describe_total(const Summary& summary);
std::string describe_death(const Summary& summary);

}  // namespace laptime
