#pragma once

#include "bench/comparison.h"
#include "views/charts.h"

namespace laptime {

std::vector<Section> comparison_sections(const bench::Comparison& comparison);
Json comparison_json(const bench::Comparison& comparison);

}  // namespace laptime
