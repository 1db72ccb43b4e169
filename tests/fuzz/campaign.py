"""Runs each fuzz target on its seeds and on its earlier findings, and then on mutations for some seconds.

A new finding is left in BUILD/fuzz/found. Once it is mended, move it to tests/fuzz/findings, where it is a test.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from seeds import seeds

HERE = Path(__file__).resolve().parent
SETTINGS = ["-timeout=20", "-rss_limit_mb=3000", f"-dict={HERE}/extremes.dict"]


def fuzz(target, inputs, build, seconds):
    corpus, found = build / "fuzz/corpus" / target, build / "fuzz/found"
    for folder in (corpus, found):
        folder.mkdir(parents=True, exist_ok=True)
    findings = [file.read_bytes() for file in sorted(HERE.glob(f"findings/{target}-*"))]
    for number, content in enumerate([*inputs, *findings]):
        (corpus / f"seed-{number}").write_bytes(content if isinstance(content, bytes) else content.encode())
    effort = f"-max_total_time={seconds}" if seconds else "-runs=0"
    command = [build / f"bin/fuzz_{target}", corpus, effort, f"-artifact_prefix={found}/{target}-", *SETTINGS]
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as scratch:
        environment = os.environ | {"TMPDIR": scratch, "LAPTIME_DIR": scratch}
        result = subprocess.run(command, env=environment, stderr=subprocess.PIPE, errors="replace", check=False)
    if result.returncode != 0:
        story = [
            line
            for line in result.stderr.splitlines()
            if not re.match(r"#\d+\s+(NEW|REDUCE|pulse)|INFO|\s+NEW_FUNC", line)
        ]
        print(f"{target} FAILED", *(line[:250] for line in story[:40]), sep="\n", flush=True)
        return False
    runs, edges = re.findall(r"^#(\d+)\s+DONE(?:\s+cov: (\d+))?", result.stderr, re.M)[-1]
    coverage = f"{int(edges):,} edges, " if edges else ""
    print(f"{target}: {int(runs):,} inputs, {coverage}no finding", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("targets", nargs="*", help="default: all")
    parser.add_argument("--seconds", type=int, default=0, help="for each target")
    options = parser.parse_intermixed_args()
    inputs = seeds(options.build)
    targets = options.targets or sorted(source.stem for source in HERE.glob("targets/*.cpp"))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        work = partial(fuzz, build=options.build, seconds=options.seconds)
        sys.exit(not all(list(pool.map(work, targets, [list(inputs[target]) for target in targets]))))


if __name__ == "__main__":
    main()
