"""Kills a recorded program at a random moment, and tells how much of its end the recording lacks."""

import contextlib
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import laptime
from support import LAPTIME, is_running, wait_for

MODES = ("", "--trace", "--profile")
# Each lap is named after its start, which ties the recording to our clock.
PROGRAM = """
import time, laptime
print(flush=True)
def step():
    sum(range(50_000))
    time.sleep(0.003)
while True:
    with laptime.lap(str(time.monotonic())):
        step()
"""


def kill_after(seconds, path, mode, from_first_lap):
    """The program, `laptime run` and the monitor at once, as a batch system does. Gives the time."""
    command = [LAPTIME, "run", "-o", path, *mode.split(), sys.executable, "-c", PROGRAM]
    with subprocess.Popen(command, start_new_session=True, stdout=subprocess.PIPE) as process:
        if from_first_lap:
            process.stdout.readline()
        time.sleep(seconds)
        monitors = [int(file.stem.rpartition("-")[2]) for file in Path(path).glob("monitor-*.lapdata")]
        killed_at = time.monotonic()
        for pid in [*monitors, -process.pid]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not any(map(is_running, monitors)))
    return killed_at


def seconds_lost(seed, folder, after_running=None):
    """For each kind of data. Empty if the program had not come to its first lap, and None if nothing was written.

    With `after_running`, the kill comes within a second after the program has made laps for so many seconds.
    """
    path, mode = f"{folder}/{seed}.lap", MODES[seed % len(MODES)]
    earliest, latest = (0.05, 3) if after_running is None else (after_running, after_running + 1)
    killed_at = kill_after(random.Random(seed).uniform(earliest, latest), path, mode, after_running is not None)
    if not any(Path(path).glob("*.lapdata")):
        return None
    recording = laptime.open(path)
    report = recording.report
    starts = [(float(lap["name"]), lap["start_s"]) for lap in report["laps"] if lap["kind"] == "region"]
    if not starts:
        return {}
    first, origin = starts[0][0], starts[0][0] - starts[0][1]
    lost = {"laps": killed_at - starts[-1][0], "samples": killed_at - origin - max(recording.samples.time_s, default=0)}
    if mode == "--trace":
        calls = sum(function["calls"] for function in report["functions"] if function["name"] == "step")
        lost["calls"] = killed_at - starts[min(calls, len(starts) - 1)][0]
    if mode == "--profile":
        lost["profile"] = killed_at - first - sum(line["self_s"] for line in report["lines"] if line["line"] > 2)
    return lost
