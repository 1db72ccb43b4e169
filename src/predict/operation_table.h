// Users' tables of operations, to be predicted or as they were measured. Both throw, naming the row, at what is wrong.
#pragma once

#include "predict/measurement.h"
#include "predict/workload.h"

namespace laptime {

// Every GPU must have every row's type.
predict::Workload read_operations(const std::string& file, std::string_view bytes,
                                  std::span<const predict::Gpu* const> gpus);

// `gpu` is for rows that name none, and may be null.
std::vector<predict::Measurement> read_measurements(const std::string& file, std::string_view bytes,
                                                    const predict::Catalogue& catalogue, const predict::Gpu* gpu);

}  // namespace laptime
