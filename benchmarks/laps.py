"""What a lap costs, and how exact its figures are."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import laptime
from monitoring import LAPTIME, WORK, new_path
from tables import head, row


def seconds_per_lap(count):
    with laptime.record(new_path()):
        start = time.perf_counter()
        for _ in range(count):
            with laptime.lap("empty"):
                pass
        return (time.perf_counter() - start) / count


def costs():
    row("`laptime.lap`", f"{seconds_per_lap(20_000) * 1e6:.1f} µs", "50 µs")
    with contextlib.ExitStack() as stack:

        def start_children(count):
            for _ in range(count):
                stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE))

        start_children(1)
        with ThreadPoolExecutor(200) as pool:
            all_started = threading.Barrier(200)
            list(pool.map(lambda _: all_started.wait(), range(200)))
            row("… with 200 idle threads and a child", f"{seconds_per_lap(2000) * 1e6:.0f} µs", "1 ms")
        start_children(199)
        row("… with 200 idle children", f"{seconds_per_lap(2000) * 1e6:.0f} µs", "1 ms")


ACCURACY = """
import laptime, subprocess, sys
truths = {}
for seconds in (0.0001, 0.001, 0.01, 0.1, 1):
    for kind, task in [("own", lambda: burn(seconds)), ("child", lambda: os.waitpid(fork(lambda: burn(seconds)), 0))]:
        with laptime.lap(f"cpu {kind} {seconds}"):
            before = cpu_with_children(); task(); truths[f"cpu {kind} {seconds}"] = cpu_with_children() - before
base = resident()
for size in (10, 100, 1000):
    with laptime.lap(f"one {size}"):
        allocate(size).close(); truths[f"one {size}"] = base + size * MIB
for index in range(3):
    with laptime.lap(f"lower {index}"):
        allocate(256).close(); truths[f"lower {index}"] = base + 256 * MIB
    with laptime.lap(f"lower huge {index}"), mmap.mmap(-1, 256 * MIB, flags=mmap.MAP_PRIVATE) as huge:
        huge.madvise(mmap.MADV_HUGEPAGE); touch(huge); truths[f"lower huge {index}"] = base + 256 * MIB
data = allocate(500)
tasks = [("idle", lambda: None, 0), ("own", lambda: allocate(100), 400), ("copy", lambda: touch(data), 2000)]
for name, task, added in tasks:
    with laptime.lap(f"forks {name}"):
        hold_forks(4, task); truths[f"forks {name}"] = base + (500 + added) * MIB
answer(truths)
"""


def accuracy():
    path = new_path()
    command = [LAPTIME, "run", "-o", path, sys.executable, "-c", WORK + ACCURACY]
    truths = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    table = laptime.open(path).laps.set_index("name")

    def errors(prefix, column):
        return [(abs(table[column][name] - truth), truth) for name, truth in truths.items() if name.startswith(prefix)]

    worst = max(error for error, _ in errors("cpu", "cpu_s"))
    row("Largest error of a lap's CPU time", f"{worst * 1e3:.2f} ms", "1% or 1 ms")
    for prefix, what, target in [
        ("one", "one process", "2%"),
        ("lower", "below an earlier one", "10%"),
        ("forks", "with forks", "10%"),
    ]:
        worst = max(error / truth for error, truth in errors(prefix, "peak_memory_bytes"))
        row(f"Largest error of a lap's peak, {what}", f"{worst:.1%}", target)


def main():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["LAPTIME_DIR"] = folder
        head("", "laptime", "Target")
        costs()
        accuracy()


if __name__ == "__main__":
    main()
