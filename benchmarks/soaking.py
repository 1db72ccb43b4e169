"""Whether memory stays flat through an hour at 100 Hz with 10,000 laps, in a script and in a notebook."""

import argparse
import concurrent.futures
import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import laptime
from tables import head, row

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/python"))
from support import LAPTIME, Kernel, monitor_pid, recordings

# Every lap has a name of its own, and every tenth starts a process.
STEP = "sum(range(20_000)); {number} % 10 or __import__('subprocess').run(['true'])"
SCRIPT = """
import os, sys, time, laptime
print(os.getpid(), os.getppid(), flush=True)
for number in map(int, sys.stdin):
    with laptime.lap(f"step {number}"):
        exec(STEP.format(number=number))
    print(flush=True)
"""


def own_mb(pid):
    """Without the pages of files, which the kernel takes back as it likes, and which would so hide a leak."""
    sizes = re.findall(r"^(?:RssAnon|RssShmem|VmSwap):\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M)
    return sum(map(int, sizes)) * 1024 / 1e6


def watch(step, processes, laps, seconds):
    """Each process's memory after a tenth of the laps, after half, and at the end."""
    marks, start = {name: [] for name in processes}, time.monotonic()
    for number in range(1, laps + 1):
        step(number)
        time.sleep(max(0, start + seconds * number / laps - time.monotonic()))
        if number in (laps // 10, laps // 2, laps):
            for name, pid in processes.items():
                marks[name].append(own_mb(pid))
    return marks


def script(laps, seconds):
    command = [LAPTIME, "run", "-o", "run.lap", "--interval", "0.01", sys.executable, "-c", f"{STEP=}{SCRIPT}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def step(number):
            print(number, file=process.stdin, flush=True)
            process.stdout.readline()

        program, supervisor = map(int, process.stdout.readline().split())
        processes = {"The script": program, "… its monitor": monitor_pid(), "… `laptime run`": supervisor}
        return watch(step, processes, laps, seconds)


def notebook(laps, seconds, records):
    with contextlib.closing(Kernel()) as kernel:
        processes = {"The same kernel without laptime": kernel.pid}
        if records:
            kernel.run("%load_ext laptime")
            processes = {"A kernel, at 10 Hz": kernel.pid, "… the kernel's monitor": monitor_pid(recordings()[0])}
        marks = watch(lambda number: kernel.run(STEP.format(number=number) + ";"), processes, laps, seconds)
        kernel.run("%unload_ext laptime")
        return marks


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--laps", type=int, default=10_000)
    parser.add_argument("--seconds", type=float, default=3600)
    size = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ |= {"LAPTIME_DIR": f"{folder}/state", "IPYTHONDIR": folder}
        with concurrent.futures.ThreadPoolExecutor(3) as pool:
            runs = [pool.submit(script, **size), *(pool.submit(notebook, **size, records=on) for on in (True, False))]
        head("Memory", *(f"After {size['laps'] // part:,} laps" for part in (10, 2, 1)), "Growth")
        for run in runs:
            for name, marks in run.result().items():
                row(name, *(f"{mark:.2f} MB" for mark in marks), f"{marks[-1] - marks[0]:+.2f} MB")
        head("The recording", "Length", "Laps", "Samples", "Lost", "On disk")
        for name, path in (("Of the script", Path("run.lap")), ("Of the kernel", recordings()[0])):
            opened = laptime.open(path)
            length, on_disk = opened.report["total"]["wall_s"], sum(file.stat().st_size for file in path.iterdir())
            counts = (f"{len(table):,}" for table in (opened.laps, opened.samples))
            row(name, f"{length / 60:.0f} min", *counts, opened.report["lost"] or "nothing", f"{on_disk / 1e6:.1f} MB")
            assert "hang" not in [finding["id"] for finding in opened.report["findings"]]


if __name__ == "__main__":
    main()
