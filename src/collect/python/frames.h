// Where CPython keeps a thread's frames. These are its internals, so each use is behind `frames_are_as_expected`.
#pragma once

#include <Python.h>

#include "collect/sampler/own_memory.h"

namespace laptime::inline collect::inline python::frames {

// Offsets in an interpreter frame.
struct Layout {
  std::size_t code;
  std::size_t previous;
  std::size_t instruction;
  std::size_t owner;
  std::size_t first_local;
  std::size_t is_entry;  // in 3.11 only
};
extern const Layout kLayout;

struct CoroutineLayout {
  // Offsets in a coroutine or generator.
  std::size_t state;
  std::size_t frame;
  std::size_t stack_top;  // in its frame
  std::size_t task_list;  // in a thread's state, from 3.14 on
};
extern const CoroutineLayout kCoroutineLayout;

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

// Follows the runs of the interpreter's loop, beside a walk over the frames. Up to 3.11 each run has a _PyCFrame on the
// machine stack, and flags its first frame. Later ones put a frame without code there.
class EvaluationFinder {
 public:
  // An address in the machine frame of the run that `frame` is the outermost of, or else 0.
  Address ended_by([[maybe_unused]] Address thread, Address frame, [[maybe_unused]] char owner,
                   [[maybe_unused]] const auto& load) {
#if PY_VERSION_HEX >= 0x030C0000
    return owner >= kFirstOwnerWithoutCode ? frame : 0;
#else
    const Address flag = frame + kLayout.is_entry;
    if ((load(flag & ~Address{7}) >> (8 * (flag & 7)) & 0xFF) == 0) return 0;
    return last_ = load(last_ == 0 ? thread + offsetof(PyThreadState, cframe) : last_ + offsetof(_PyCFrame, previous));
#endif
  }

 private:
  [[maybe_unused]] Address last_ = 0;
};

// What the frame of a suspended coroutine awaits is the topmost object on its stack of values.
Address awaited_by(Address frame, const auto& load) {
#if PY_VERSION_HEX >= 0x030E0000
  const Address end = load(frame + kCoroutineLayout.stack_top);
#else
  const auto height = static_cast<std::uint32_t>(load(frame + kCoroutineLayout.stack_top));
  const Address end = frame + kLayout.first_local + (height * sizeof(Address));
#endif
  const Address top = load(end - sizeof(Address));
  // From 3.15 on, a null or a tagged index lies above it.
  const bool is_object = untagged(top) != 0 && (top & 3) != 3;
  return untagged(is_object ? top : load(end - (2 * sizeof(Address))));
}

}  // namespace laptime::inline collect::inline python::frames
