// The lines that the monitor's stacks give.
#pragma once

#include "analysis/stacks/lines.h"
#include "format/cell_lines.h"
#include "report/document.h"
#include "report/footer_markup.h"

namespace laptime::inline report {

// It has no rows if too little was sampled.
Section lines_section(const MonitoredLines& lines, std::size_t most_rows);

// Under a cell's footer. False if no line stands out.
bool add_slowest_line(const CellLines& lines, std::string_view cell, std::string_view source, double wall_s,
                      MimeBundle& footer);
void add_growing_line(const CellLines& lines, std::string_view cell, MimeBundle& footer);

}  // namespace laptime::inline report
