// Where CPython keeps a thread's frames. These are its internals, so each use is behind `frames_are_as_expected`.
#pragma once

#include <Python.h>

#include "profiler/own_memory.h"

namespace laptime::frames {

// Offsets in an interpreter frame.
struct Layout {
  std::size_t code;
  std::size_t previous;
  std::size_t instruction;
  std::size_t owner;
  std::size_t first_local;
};
extern const Layout kLayout;

// From this value on, a frame only marks where C has called Python.
inline constexpr char kFirstOwnerWithoutCode = 3;

// Since 3.14 a frame's references have flags in their low bits.
inline Address untagged(Address reference) { return reference & ~Address{3}; }

// `load` gives the pointer at an address, or 0.
Address innermost(Address thread, const auto& load) {
#if PY_VERSION_HEX >= 0x030D0000
  return load(thread + offsetof(PyThreadState, current_frame));
#else
  const Address caller = load(thread + offsetof(PyThreadState, cframe));
  return caller != 0 ? load(caller + offsetof(_PyCFrame, current_frame)) : 0;
#endif
}

}  // namespace laptime::frames
