#pragma once

#include "analysis/balance.h"
#include "analysis/rank_map.h"
#include "views/footer.h"

namespace laptime {

// Both keep their size however many ranks and steps there are.
Twin heat_map(const RankMap& map, std::string_view noun);
Twin imbalance_chart(const std::vector<Round>& rounds);

}  // namespace laptime
