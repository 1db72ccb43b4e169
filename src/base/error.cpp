#include "base/error.h"

#include <system_error>

namespace laptime {

std::string describe_errno(int number) { return std::generic_category().message(number); }

}  // namespace laptime
