// The CSV files of AMD's rocprofv3 and rocprofiler-compute.
#pragma once

#include "importers/framework_trace.h"

namespace laptime {

// By a file's first MiB.
bool looks_like_rocprof(std::string_view start);

// Those that are of one process go together.
std::vector<std::vector<std::string>> group_rocprof_files(const std::vector<std::string>& files);
// Throws what is wrong, with the file's name.
FrameworkTrace read_rocprof(const std::vector<std::string>& files);

}  // namespace laptime
