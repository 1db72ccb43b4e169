#pragma once

#include "analysis/open_recording.h"
#include "report/document.h"

namespace laptime::inline report {

struct TopView {
  Document document;
  std::string json;
};

// One screen of `laptime top`: the recording's newest moments.
TopView top_view(const OpenRecording& opened);

}  // namespace laptime::inline report
