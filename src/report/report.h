// The one place where a recording's report is put together.
#pragma once

#include "analysis/open_recording.h"
#include "report/document.h"

namespace laptime::inline report {

// A page has room for the timeline and for each cell's code, and opens with the findings.
enum class ReportFor : std::uint8_t { kScreen, kPage };

Document build_report(const OpenRecording& opened, const MeasuredRoofs& roofs, ReportFor medium);

// These parts of it are also shown alone. Each is empty if there is nothing to show, and is of the whole recording
// without a window.
Document calls_sections(const OpenRecording& opened, const std::optional<Window>& window);
// Without a window, a notebook's profiles are shown one by one, since they don't add up.
Document profile_sections(const OpenRecording& opened, const std::optional<Window>& window, const MeasuredRoofs& roofs);
Document memory_sections(const OpenRecording& opened, const std::optional<Window>& window);
Document roofline_sections(const OpenRecording& opened, const std::optional<Window>& window,
                           const MeasuredRoofs& roofs);
// With the findings.
Document ranks_sections(const OpenRecording& opened);

}  // namespace laptime::inline report
