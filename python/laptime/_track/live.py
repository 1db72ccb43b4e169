"""Logs into the program's own run while it is recorded.

Only a thread of ours calls a tracker, so one that fails or stalls holds nothing up. The program waits for that thread
in two places, for a few seconds at most and never twice in vain: as W&B's run ends, and as the recording does.
"""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from laptime import _core
from laptime._track.runs import TRACKERS, Run, active_run, first_line, watch_runs

VARIABLE = "LAPTIME_TRACK"
_PERIOD_S = 5
_PATIENCE_S = 5


def checked_trackers(names: str | Iterable[str]) -> list[str]:
    given = [part.strip() for name in ([names] if isinstance(names, str) else names) for part in name.split(",")]
    if unknown := [name for name in given if name not in TRACKERS]:
        raise ValueError(f"{unknown[0]!r} is no tracker; choose among {', '.join(TRACKERS)}")
    return list(dict.fromkeys(given))


@dataclass
class _Turn:
    """The stretch of the recording that belongs to one run. It begins where the turn before has ended."""

    run: Run
    end_ns: int | None = None  # by the monotonic clock


class Tracking:
    def __init__(self, tracker: str, recording: str, say: Callable[[str], None]) -> None:
        self._tracker, self._path, self._say = tracker, recording, say
        self._growing = _core.GrowingRecording(recording)
        self._pid = os.getpid()
        self._thread = threading.Thread(target=self._work, name="laptime", daemon=True)
        self._changed = threading.Condition()
        self._wanted = self._done = 0
        self._is_ending = self._has_failed = False
        self._turns: deque[_Turn] = deque()
        self._turn_start_ns = self._logged_ns = 0
        self._undos = watch_runs(tracker, self)
        self.finish_first_at_exit()

    def _is_in_program(self) -> bool:
        return os.getpid() == self._pid and threading.current_thread() is not self._thread

    def _begin_turn(self, run: Run) -> None:
        with self._changed:
            if self._turns and self._turns[-1].run.name == run.name:
                return
            if not self._turns:
                _core.note_tracked_run(self._tracker)
            elif self._turns[-1].end_ns is None:
                self._turns[-1].end_ns = time.monotonic_ns()
            self._turns.append(_Turn(run))

    def found(self, run: Run) -> None:
        if self._is_in_program() and not self._has_failed:
            self._begin_turn(run)
            self.wake(wait=False)

    def ended(self, run: Run) -> None:
        self.found(run)
        if self._is_in_program() and self._turns and self._turns[-1].end_ns is None:
            self._turns[-1].end_ns = time.monotonic_ns()

    def wake(self, *, wait: bool) -> None:
        if not self._is_in_program() or self._has_failed:
            return
        with self._changed:
            if self._thread.ident is None:
                self._thread.start()
            if not wait:
                return
            wanted = self._wanted = self._wanted + 1
            self._changed.notify_all()
            if not self._changed.wait_for(lambda: self._done >= wanted or self._has_failed, _PATIENCE_S):
                self._fail(f"it did not answer within {_PATIENCE_S} s")

    def finish_first_at_exit(self) -> None:
        """Before the handlers that a tracker has registered so far."""
        atexit.register(self.finish)

    def finish(self) -> None:
        if self._is_ending or not self._is_in_program():
            return
        self._is_ending = True
        atexit.unregister(self.finish)
        _core.flush_waiting_rows()
        if self._thread.ident is not None:
            self.wake(wait=True)
        while self._undos:
            self._undos.pop()()

    def _fail(self, cause: str) -> None:
        if not self._has_failed:
            self._has_failed = True
            later = f"`laptime export {self._path} --to {self._tracker}`"
            self._say(f"logging to {self._tracker} has stopped, since {cause}; {later} can log it afterwards")

    def _work(self) -> None:
        pause_s: float = _PERIOD_S
        while not self._has_failed:
            with self._changed:
                self._changed.wait_for(lambda: self._wanted > self._done, pause_s)
                wanted, is_last = self._wanted, self._is_ending
            cpu_before = time.thread_time()
            try:
                self._log(is_last=is_last)
            except Exception as error:
                self._fail(f"it failed ({first_line(error)})")
            # However long the recording grows, this takes a two-hundredth of a core at most.
            pause_s = max(_PERIOD_S, 200 * (time.thread_time() - cpu_before))
            with self._changed:
                self._done = wanted
                self._changed.notify_all()
            if is_last and wanted == self._wanted and wanted > 0:
                return

    def _log(self, *, is_last: bool) -> None:
        active = active_run(self._tracker)
        if active is not None and (not self._turns or self._turns[-1].end_ns is not None or self._tracker == "wandb"):
            self._begin_turn(active)
        if not (turns := list(self._turns)):
            return
        ends = [turn.end_ns for turn in turns]
        _core.sync(self._path)
        recording = self._growing.open()
        for turn, end_ns in zip(turns, ends, strict=True):
            is_over = turn is not turns[-1]
            until = recording.end_ns
            # What follows a run's end waits for the next run, unless none comes.
            if end_ns is not None and (is_over or not is_last) and (until_end := recording.clock_range(0, end_ns)):
                until = min(until, until_end[1])
            since, self._logged_ns = self._logged_ns, max(until, self._logged_ns)
            # W&B refuses a run that has ended, while MLflow takes it.
            if self._tracker != "wandb" or (active is not None and end_ns is None):
                if series := recording.tracked_series((since, until)):
                    turn.run.log(series)
                part = (self._turn_start_ns, until) if is_over or self._turn_start_ns else None
                turn.run.summarize(recording.tracked_summary(part), is_last=is_last or is_over)
            if is_over:
                self._turn_start_ns = self._logged_ns
                self._turns.popleft()


class Trackings:
    """Those of one recording, in this process and in the ones that it starts from now on."""

    def __init__(self, trackers: list[str], recording: str, say: Callable[[str], None]) -> None:
        self._before = os.environ.get(VARIABLE)
        os.environ[VARIABLE] = ",".join(trackers)
        # The other ranks mostly share the first one's run, or have none.
        logs = os.environ.get("RANK", "0") == "0"
        self._each = [Tracking(tracker, recording, say) for tracker in trackers if logs]

    def end(self) -> None:
        for tracking in self._each:
            tracking.finish()
        if self._before is None:
            os.environ.pop(VARIABLE, None)
        else:
            os.environ[VARIABLE] = self._before


def log_afterwards(trackers: list[str], recording: str) -> None:
    """To those in which the program had no run. It is a process of its own, and limits its own time."""
    import subprocess

    if missed := [tracker for tracker in trackers if not _core.Recording(recording).was_tracked(tracker)]:
        variables = {name: value for name, value in os.environ.items() if name != _core.SESSION_HANDLE_VARIABLE}
        if "mlflow" in missed and "mlflow" in sys.modules:
            variables["MLFLOW_TRACKING_URI"] = sys.modules["mlflow"].get_tracking_uri()
        command = [sys.executable, "-P", "-m", "laptime._track", recording, ",".join(missed)]
        subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, check=False)
