// A chart as numbers and words. Its renderer chooses sizes, fonts and colours.
#pragma once

#include <cmath>

#include "table/table.h"

namespace laptime::inline report {

// Indices into the palette.
inline constexpr std::size_t kCpuColour = 0, kMemoryColour = 1, kGainColour = 2;

struct ChartSeries {
  enum class Style : std::uint8_t { kLineWithDots, kLine, kDashed, kDiscs };

  std::string name;
  std::optional<std::size_t> colour;  // grey without one
  Style style = Style::kLineWithDots;
  // Unknown is NaN. Only a log-log chart has `x`; in the others, values are at equal steps or by category.
  Numbers x;
  Numbers y;
  Numbers low;  // of an interval around `y`
  Numbers high;
  Numbers weights;                  // from 0 to 1: a disc's area, or how strong a bar's colour is
  std::vector<std::string> labels;  // for each value
  std::string remark;               // beside the whole series
  double top = 0;                   // of a strip's scale

  void add(double across, double up) {
    x.push_back(across);
    y.push_back(up);
  }
  void add_bar(std::optional<double> value, std::optional<double> from, std::optional<double> to, std::string label);
};

struct ChartAxis {
  std::string title;
  Unit unit = Unit::kNone;
  double base = 10;  // a logarithmic axis has ticks at its powers
  double from = 0;   // the ends of a linear one
  double to = 0;
};

struct Chart {
  enum class Kind : std::uint8_t {
    kLogLog,       // what is not above zero is left out
    kGroupedBars,  // a group for each category, with a scale of its own and a bar for each series
    kBarPanels,    // a panel for each series, with a bar for each category
    kHeatMap,      // a row for each series
    kColumns,      // of one series
    kTimeline,     // a strip for each series
    kStacked,      // a band for each series, the first at the bottom
  };

  Kind kind = Kind::kLogLog;
  std::string title;
  ChartAxis x;
  ChartAxis y;
  std::vector<std::string> categories;
  std::vector<ChartSeries> series;
  // Fewer or shorter series, for a terminal.
  std::vector<ChartSeries> coarse;
  // A timeline in full, as a JSON list with an entry for each level. Scripts and Matplotlib draw it.
  std::string levels;
};

inline void ChartSeries::add_bar(std::optional<double> value, std::optional<double> from, std::optional<double> to,
                                 std::string label) {
  y.push_back(value.value_or(NAN));
  low.push_back(from.value_or(NAN));
  high.push_back(to.value_or(NAN));
  labels.push_back(std::move(label));
}

}  // namespace laptime::inline report
