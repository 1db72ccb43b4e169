#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "importers/imported.h"
#include "importers/otf2_definitions.h"

namespace laptime::otf2 {

// Turns an archive's metric events into samples, with a column for each metric and location.
class MetricImport {
 public:
  MetricImport(const Definitions& definitions, Writer& monitor);

  // In order of time.
  void add(Location location, Nanos time, Ref metric, std::span<const Enum> types, const MetricValue* values);
  void finish();
  // Of the metrics that accumulate, for each group of locations.
  std::map<Ref, Totals> totals() const;

 private:
  struct Source {
    const Definitions::Member* member = nullptr;
    std::optional<std::size_t> column;
    double total = 0;
  };

  Source& source_of(Location location, Ref member, bool is_asynchronous);
  std::string place_name(Location location) const;
  void write_row();

  const Definitions* definitions_;
  Writer* monitor_;
  Nanos step_ = 0;
  std::map<std::pair<Location, Ref>, Source> sources_;
  Schema schema_;
  BlockBuilder* samples_ = nullptr;
  std::vector<std::int64_t> row_;
  std::optional<Nanos> row_start_;
  Nanos row_time_ = 0;
};

}  // namespace laptime::otf2
