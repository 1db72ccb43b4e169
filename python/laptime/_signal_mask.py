"""Stops a thread's sampling before the thread blocks the sample signal, so that none of ours is ever pending there."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from laptime import _core


def watch(process: _core.ProfiledProcess) -> Callable[[], None]:
    """Returns what undoes it. The module `signal` looks this function up at each call."""
    set_mask: Callable[[int, Iterable[int]], set[int]] = _signal.pthread_sigmask

    def pthread_sigmask(how: int, mask: Iterable[int], /) -> set[int]:
        signals = list(mask)
        if how == _signal.SIG_UNBLOCK or _signal.SIGURG not in signals:
            return set_mask(how, signals)
        try:
            process.hold_alarm()
            return set_mask(how, signals)
        finally:
            process.release_alarm()

    def undo() -> None:
        if _signal.pthread_sigmask is pthread_sigmask:
            _signal.pthread_sigmask = set_mask

    _signal.pthread_sigmask = pthread_sigmask
    return undo
