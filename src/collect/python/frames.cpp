#define Py_BUILD_CORE_MODULE  // NOLINT(readability-identifier-naming)
#include "collect/python/frames.h"

#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe_structs.h>
#include <internal/pycore_tstate.h>
#else
#include <internal/pycore_frame.h>
#endif

namespace laptime::inline collect::inline python::frames {

#if PY_VERSION_HEX >= 0x030D0000
constexpr std::size_t kCode = offsetof(_PyInterpreterFrame, f_executable);
constexpr std::size_t kInstruction = offsetof(_PyInterpreterFrame, instr_ptr);
#else
constexpr std::size_t kCode = offsetof(_PyInterpreterFrame, f_code);
constexpr std::size_t kInstruction = offsetof(_PyInterpreterFrame, prev_instr);
#endif

#if PY_VERSION_HEX >= 0x030C0000
constexpr std::size_t kIsEntry = 0;
#else
constexpr std::size_t kIsEntry = offsetof(_PyInterpreterFrame, is_entry);
#endif

const Layout kLayout{kCode,
                     offsetof(_PyInterpreterFrame, previous),
                     kInstruction,
                     offsetof(_PyInterpreterFrame, owner),
                     offsetof(_PyInterpreterFrame, localsplus),
                     kIsEntry};

#if PY_VERSION_HEX >= 0x030E0000
constexpr std::size_t kStackTop = offsetof(_PyInterpreterFrame, stackpointer);
constexpr std::size_t kTaskList = offsetof(_PyThreadStateImpl, asyncio_tasks_head);
#else
constexpr std::size_t kStackTop = offsetof(_PyInterpreterFrame, stacktop);
constexpr std::size_t kTaskList = 0;
#endif

const CoroutineLayout kCoroutineLayout{offsetof(PyGenObject, gi_frame_state), offsetof(PyGenObject, gi_iframe),
                                       kStackTop, kTaskList};

}  // namespace laptime::inline collect::inline python::frames
