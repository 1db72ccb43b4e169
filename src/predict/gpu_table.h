#pragma once

#include "predict/gpu.h"

namespace laptime {

// Adds the GPUs of a user's CSV file. A row that names a known GPU, or says which one it is `like`, needs only the
// figures that differ. Throws, naming the row, at what is wrong.
void add_gpu_table(const std::string& file, std::string_view bytes, predict::Catalogue& catalogue);

}  // namespace laptime
