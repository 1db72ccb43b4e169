#pragma once

#include "bench/roofline.h"
#include "views/charts.h"

namespace laptime {

inline constexpr std::string_view kHowToGetRoofline =
    "For a roofline, run `laptime bench machine` once on the machine that this ran on, or give its result as "
    "--machine.";

// Of operators and of layers, as far as there are any.
std::vector<Section> roofline_sections(const bench::Roofline& roofline);
Json roofline_json(const bench::Roofline& roofline);

}  // namespace laptime
