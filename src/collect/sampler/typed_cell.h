#pragma once

#include <string>
#include <string_view>

namespace laptime::inline collect::inline sampler {

// IPython keeps a cell with its magics and shell commands turned into calls. This turns each back into the line that
// was typed, which the user knows, and in which exports look for secrets. A cell magic loses its body.
std::string as_typed(std::string_view cell);

}  // namespace laptime::inline collect::inline sampler
