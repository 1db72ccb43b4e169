"""What a read of counters costs, and how counts agree with `perf stat`.

cyPAPI is not on PyPI. It is measured if this Python can import it, as through PYTHONPATH.
"""

import contextlib
import ctypes
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import laptime
from tables import head, row

ROOT = Path(__file__).resolve().parents[1]
EVENTS = ["perf::PAGE-FAULTS", "perf::TASK-CLOCK", "perf::MINOR-FAULTS", "perf::MAJOR-FAULTS"]
READS, ROUNDS, RUNS = 5000, 60, 5
WORK = """
import mmap, os, threading
def work():
    memory = mmap.mmap(-1, 20_000 * mmap.PAGESIZE, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    memory[:: mmap.PAGESIZE] = bytes(20_000)
    sum(range(10**7))
"""
PROGRAMS = {
    "One thread": "work()",
    "Four threads": "[threading.Thread(target=work).start() for _ in range(4)]",
    "Four children with two threads each": """
for _ in range(4):
    if os.fork() == 0:
        threading.Thread(target=work).start()
        raise SystemExit(work())
[os.wait() for _ in range(4)]
""",
}


@contextlib.contextmanager
def cypapi_set(names):
    import cypapi

    cypapi.cyPAPI_library_init(cypapi.PAPI_VER_CURRENT)
    events = cypapi.CypapiCreateEventset()
    for name in names:
        events.add_named_event(name)
    events.start()
    yield events
    events.stop()
    events.cleanup_eventset()
    events.destroy_eventset()


def nanoseconds_for_a_read(counting):
    with counting as counters:
        return timeit.timeit(counters.read, number=READS) / READS * 1e9


def read_costs(size):
    bare = ctypes.CDLL(ROOT / "build/dev/benchmarks/libbare_count.so").nanoseconds_for_a_read
    bare.restype = ctypes.c_double
    names = EVENTS[:size]
    tools = {"laptime": lambda: nanoseconds_for_a_read(laptime.Counters(names)), "bare": lambda: bare(size, READS)}
    if importlib.util.find_spec("cypapi"):
        tools["cyPAPI"] = lambda: nanoseconds_for_a_read(cypapi_set(names))
    rounds = [{name: measure() for name, measure in tools.items()} for _ in range(ROUNDS)]
    least = {name: min(one[name] for one in rounds) for name in tools}
    cells = [f"{least[name]:.0f}" if name in least else "–" for name in ("laptime", "cyPAPI", "bare")]
    ratios = ", ".join(f"{least['laptime'] / least[name]:.2f}" if name in least else "–" for name in ("cyPAPI", "bare"))
    row(f"{size} event{'s' * (size > 1)}", *cells, ratios, "1, 1.3")


def disagreements(program, names):
    """Both count the same run. perf is inside, and what it counts of its own is taken off by a run of `true`."""

    def count(*command):
        with tempfile.TemporaryDirectory() as folder:
            stat = ["perf", "stat", "-x,", "-o", f"{folder}/stat", "-e", ",".join(names), "--", *command]
            run = [sys.executable, "-m", "laptime", "run", "-o", f"{folder}/run.lap", "--counters", ",".join(names)]
            subprocess.run([*run, "--", *stat], check=True, capture_output=True)
            ours = json.loads(subprocess.check_output([*run[:3], "report", "--json", f"{folder}/run.lap"]))
            lines = [line.split(",") for line in Path(folder, "stat").read_text().splitlines() if line[:1].isdigit()]
        theirs = {line[2].partition(":")[0]: float(line[0]) * (1e6 if line[1] == "msec" else 1) for line in lines}
        return {name: (ours["total"]["counters"][name], theirs[name]) for name in names}

    empty, full = ([count(*command) for _ in range(RUNS)] for command in (["true"], [sys.executable, "-c", program]))
    for name in names:
        own = statistics.median(run[name][0] - run[name][1] for run in empty)
        yield max(abs((run[name][0] - own) / run[name][1] - 1) for run in full)


def main():
    # cyPAPI imports NumPy. Its threads would each cost laptime a read, and cyPAPI does not count them.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    head("A read from Python, in ns", "laptime", "cyPAPI", "Bare system call", "Ratios", "Targets")
    for size in (1, 4):
        read_costs(size)
    listed = json.loads(subprocess.check_output([sys.executable, "-m", "laptime", "counters", "--json"]))
    wanted = {"page-faults", "task-clock"} | ({"instructions"} if len(listed["core_types"]) == 1 else set())
    names = [entry["name"] for entry in listed["counters"] if entry["available"] and entry["name"] in wanted]
    head("Largest difference from `perf stat`", *names, "Target")
    for title, program in PROGRAMS.items():
        row(title, *(f"{difference:.2%}" for difference in disagreements(WORK + program, names)), "2%")


if __name__ == "__main__":
    main()
