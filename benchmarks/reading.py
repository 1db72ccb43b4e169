"""What a report of very many laps costs, and a list of very many recordings."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tables import head, row

LAPTIME = str(Path(sys.executable).with_name("laptime"))
ONE_REGION = """
for _ in range(count):
    with lap("step"):
        pass
"""
NESTED = """
for _ in range(count // 4):
    with lap("step"):
        for name in ("load", "forward", "backward"):
            with lap(name):
                pass
"""
OWN_NAMES = """
for number in range(count):
    with lap(f"step {number}"):
        pass
"""


def record(path, loop, count):
    program = f"from laptime import lap\ncount = {count}\n{loop}"
    subprocess.run([LAPTIME, "run", "-o", path, sys.executable, "-c", program], stderr=subprocess.DEVNULL, check=True)
    return Path(path)


def cost(*arguments):
    """The command's seconds, and its peak memory in MB."""
    began = time.perf_counter()
    with subprocess.Popen([LAPTIME, *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        sys.exit(f"laptime {arguments[0]} ended with status {process.returncode}")
    return time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6


def megabytes(recording):
    return sum(file.stat().st_size for file in recording.iterdir()) / 1e6


def reports(laps):
    head(f"Report of {laps:,} laps", "Recording", "Text", "Its memory", "JSON", "Its memory", "Target")
    shapes = [("One region", ONE_REGION, "200 MB"), ("Steps of three regions", NESTED, "200 MB")]
    for index, (title, loop, target) in enumerate([*shapes, ("Each with its own name", OWN_NAMES, "")]):
        path = record(f"{index}.lap", loop, laps)
        costs = cost("report", path), cost("report", path, "--json")
        cells = [cell for seconds, peak in costs for cell in (f"{seconds:.1f} s", f"{peak:.0f} MB")]
        row(title, f"{megabytes(path):.0f} MB", *cells, target)


def lists(recordings, laps):
    head(f"List of {recordings:,} recordings", "Each", "Time", "Target")
    for title, path in (("Of 10 laps", record("small.lap", ONE_REGION, 10)), (f"Of {laps:,} laps", Path("0.lap"))):
        folder = Path(f"copies-of-{path.stem}")
        for number in range(recordings):
            shutil.copytree(path, folder / f"{number}.lap", copy_function=os.link)
        seconds = statistics.median(cost("list", folder)[0] for _ in range(5))
        row(title, f"{megabytes(path):.3g} MB", f"{seconds:.2f} s", "0.5 s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--laps", type=int, default=1_000_000)
    parser.add_argument("--recordings", type=int, default=2000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        reports(options.laps)
        lists(options.recordings, options.laps)


if __name__ == "__main__":
    main()
