#include "fuzz.h"

namespace laptime::fuzz {

void try_input(std::string_view bytes) {
  std::vector<std::string> paths;
  for (const File& file : files_in(bytes)) paths.push_back(write_scratch(file));
  if (!paths.empty()) show_benchmarks(paths);
}

}  // namespace laptime::fuzz
