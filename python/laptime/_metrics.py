"""`metric`."""

from __future__ import annotations

import _thread
import os
import time

from laptime import _core, _session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import SupportsFloat

_PERIOD_S = 0.25
_functions: dict[str, Callable[[], SupportsFloat | None]] = {}
# Held by the thread that calls them, while there is one.
_polling = _thread.allocate_lock()


def metric(name: str, value_or_function: SupportsFloat | Callable[[], SupportsFloat | None] | None) -> None:
    """Adds a value to a series of your own, which the timeline and the trackers show.

    A function is called at once, and then four times a second on another thread, while something records. None ends
    that.
    """
    if not isinstance(name, str):
        raise TypeError(f'a metric\'s name must be text, as in laptime.metric("loss", 0.5), not {type(name).__name__}')
    if not name.isprintable() or not 0 < len(name.encode()) <= _core.LONGEST_METRIC_NAME:
        raise ValueError(f"a metric's name must be printable, and from 1 to {_core.LONGEST_METRIC_NAME} bytes long")
    _functions.pop(name, None)
    if not callable(value_or_function):
        _add(name, value_or_function)
        return
    _functions[name] = value_or_function
    _call(name, value_or_function)
    _start_polling()


def _add(name: str, value: SupportsFloat | None) -> None:
    if value is None:
        return
    if not hasattr(value, "__float__") or isinstance(value, str):
        raise TypeError(f"the metric {name!r} takes a number, or a function that gives one, not {type(value).__name__}")
    # By its shape, so that it is an error whether or not something records.
    if any(size != 1 for size in getattr(value, "shape", ())):
        raise TypeError(f"the metric {name!r} takes one number, not an array of them")
    # PyTorch warns of a tensor with gradients.
    if _core.is_recording():
        _core.add_metric(name, float(value.detach() if hasattr(value, "detach") else value))


def _call(name: str, function: Callable[[], SupportsFloat | None]) -> None:
    try:
        if _core.is_recording():
            _add(name, function())
    except Exception as error:
        _functions.pop(name, None)
        _session.say(f"the metric {name!r} has ended, since its function raised {error!r}")


def _start_polling() -> None:
    if _functions and _core.is_recording() and _polling.acquire(blocking=False):
        import threading

        threading.Thread(target=_poll, name="laptime", daemon=True).start()


def _poll() -> None:
    while _functions and _core.is_recording():
        time.sleep(_PERIOD_S)
        for name, function in list(_functions.items()):
            _call(name, function)
    _polling.release()
    _start_polling()  # in case one was added just now


def _forget_functions() -> None:
    global _polling
    _functions.clear()
    _polling = _thread.allocate_lock()


os.register_at_fork(after_in_child=_forget_functions)
_session.at_start.append(_start_polling)
