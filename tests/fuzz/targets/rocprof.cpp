#include "fuzz.h"
#include "importers/framework_trace.h"

namespace laptime::fuzz {

void try_input(std::string_view bytes) {
  std::vector<std::string> paths;
  for (const File& file : files_in(bytes)) {
    if (const std::string path = write_scratch(file); is_framework_trace(path)) paths.push_back(path);
  }
  if (!paths.empty()) show_recording(import_framework_traces(paths, "tables", scratch() + "/run.lap").recording);
}

}  // namespace laptime::fuzz
