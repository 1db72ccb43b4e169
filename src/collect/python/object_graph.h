// Finds what each holder keeps alive, by following the references that the garbage collector follows (tp_traverse).
//
// The walk starts from *sources*: the holders' own objects, and large containers that have several references. It stops
// at another source and notes the edge, so that what many names share is walked once. Each object has a label, which
// stands for the set of sources that have reached it, and its size moves from label to label. Labels lie in shadow
// memory. An object with a single reference needs none, since it has its parent's. The stack is explicit, and holds a
// cursor for a list, a tuple or a dictionary, so neither depth nor length decides its size.
//
// It needs the GIL. The stack owns its objects, so other threads may change them while an adapter runs.
#pragma once

#include "collect/python/python.h"
#include "format/census.h"

namespace laptime::inline collect::inline python {

struct WalkRequest {
  std::vector<std::vector<PyObject*>> roots;  // for each holder
  std::vector<PyObject*> stops;               // besides modules and their dictionaries
  PyObject* kind_of = nullptr;                // from a class to a `Kind` of laptime/_variables/kinds.py
};

// Completes a census that has its holders and groups. The last group is that of plain objects. False if Python has
// raised, as on Ctrl-C.
bool walk_objects(const WalkRequest& request, Census& census);

}  // namespace laptime::inline collect::inline python
