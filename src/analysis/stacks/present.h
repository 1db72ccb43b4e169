// What a recording's program is doing at its newest moment.
#pragma once

#include "analysis/laps/summary.h"
#include "format/stack_snapshot.h"
#include "store/window.h"
#include "table/table.h"

namespace laptime::inline analysis::inline stacks {

// The last ten seconds that were written.
Window recent_window(const Recording& recording);

// A row for each host, with its rates over the last two seconds.
Table present_hosts(const Recording& recording, const Summary& summary);
// A row for each living rank, with where its main thread is. Those that differ from the others come first.
Table present_ranks(const Summary& summary, const StackSnapshot& snapshot);

}  // namespace laptime::inline analysis::inline stacks
