#include "format/native_tables.h"

#include "base/made_once.h"

namespace laptime::inline format::tables {

const Schema& native_frames() {
  return made_once([] {
    return Schema{"native_frames",
                  {{"id"}, {"parent"}, {"python_frames"}, {"symbol"}, {"library"}, {"build_id"}, {"offset"}}};
  });
}

}  // namespace laptime::inline format::tables
