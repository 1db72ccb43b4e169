// The table of native frames, which the monitor adds to a profile's file.
#pragma once

#include "format/definitions.h"

namespace laptime::inline format::tables {

const Schema& native_frames();

}  // namespace laptime::inline format::tables
