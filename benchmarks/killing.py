"""What is lost when a job is killed at a random moment."""

import argparse
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from tables import head, row

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/python"))
from kills import seconds_lost


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    kills = parser.parse_args().kills
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(2) as pool:
        outcomes = list(pool.map(partial(seconds_lost, folder=folder), range(kills)))
    head("Kills", "Before the first file", "Recordings that open", "… with a lap of the program")
    opened = [lost for lost in outcomes if lost is not None]
    row(kills, kills - len(opened), f"{len(opened)} of {len(opened)}", sum(map(bool, opened)))
    head("Lost at the end", "Recordings", "Median", "Most", "Target")
    for kind in ("laps", "samples", "calls", "profile"):
        losses = [max(lost[kind], 0) for lost in opened if kind in lost]
        row(kind.capitalize(), len(losses), f"{statistics.median(losses):.2f} s", f"{max(losses):.2f} s", "1 s")


if __name__ == "__main__":
    main()
