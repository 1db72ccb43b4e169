// The CSV files of AMD's rocprofv3 and rocprofiler-compute.
#pragma once

#include <functional>

#include "formats/text_table.h"
#include "importers/framework_trace.h"

namespace laptime {

bool is_rocprof_header(const std::vector<std::string>& titles);

// Those that are of one process go together.
std::vector<std::vector<std::string>> group_rocprof_files(const std::vector<std::string>& files);
// Throws what is wrong, with the file's name.
FrameworkTrace read_rocprof(const std::vector<std::string>& files,
                            const std::function<TextTable(const std::string& file)>& read_table);

}  // namespace laptime
