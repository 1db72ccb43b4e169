#pragma once

#include "analysis/frames.h"
#include "bindings/bindings.h"
#include "views/footer.h"
#include "views/report_text.h"

namespace laptime {

struct OpenRecording {
  explicit OpenRecording(const std::string& path) : recording(path), summary(summarize(recording)) {}

  Recording recording;
  Summary summary;
};

nb::list to_texts(const std::vector<std::string>& texts);
// Numbers become NumPy arrays, and labels a list of texts with an array of indices.
nb::dict to_columns(Frame frame);
nb::dict to_dict(const ReportText& text);
// As Jupyter's display takes it.
nb::dict to_bundle(const Twin& twin);

}  // namespace laptime
