#pragma once

#include "format/census.h"
#include "report/document.h"

namespace laptime::inline report {

std::string variables_json(const Census& census, std::optional<std::int64_t> process_bytes);
Document variables_sections(const Census& census, std::optional<std::int64_t> process_bytes);

}  // namespace laptime::inline report
