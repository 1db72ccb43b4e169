"""`python -m laptime._track REC A,B` logs a finished recording to those of its trackers in which it had no run.

It is a process of its own, so that a tracker that stalls can be given up.
"""

from __future__ import annotations

import os
import signal
import sys

from laptime import _core
from laptime._session import say
from laptime._track.runs import export_run

_PATIENCE_S = 30


def _give_up(_signal: int, _frame: object) -> None:
    say(f"the tracker did not answer within {_PATIENCE_S} s; `laptime export {sys.argv[1]} --to …` can log to it later")
    os._exit(1)


def main(path: str, trackers: str) -> None:
    signal.signal(signal.SIGALRM, _give_up)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.alarm(_PATIENCE_S)
    os.dup2(2, 1)  # the standard output is the program's
    for tracker in trackers.split(","):
        try:
            if not (recording := _core.Recording(path)).was_tracked(tracker):
                say(f"the program had no run of its own, so its figures are in {export_run(tracker, recording, None)}")
        except (OSError, ValueError) as error:
            say(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
