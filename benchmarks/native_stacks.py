"""How many native stacks reach the Python frame that called them, beside `py-spy --native`, and what that costs."""

import argparse
import collections
import contextlib
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import laptime
from sampling import MODELS, training_step
from tables import head, row

WORK = (*MODELS, "NumPy", "SciPy", "pandas")
SCRIPT = str(Path(__file__).resolve())
# What Python calls: an extension module, or one of its source files where py-spy has found debug information.
EXTENSION = re.compile(r"\.cpython-|\.abi3\.|libtorch_python|\.(c|cc|cpp|h|src|pyx|pxd|pxi)(:\d+)?$")
# The interpreter calls these itself, so their stacks tell nothing.
C_LIBRARY = re.compile(r"libc[.-]|libm[.-]|ld-linux|vdso|laptime|libpython|^python")


def numerical_step(kind):
    import numpy as np
    import pandas as pd
    import scipy.fft
    import scipy.integrate
    import scipy.linalg
    import scipy.sparse.linalg

    random = np.random.default_rng(0)
    matrix, values = random.random((400, 400)), random.random(300_000)
    sparse = scipy.sparse.diags([-1.0, 4.0, -1.0], [-50, 0, 50], (20_000, 20_000), format="csc")
    table = pd.DataFrame({"key": random.integers(5000, size=len(values)), "value": values})
    parts = {
        "NumPy": [
            lambda: matrix @ matrix @ matrix,
            lambda: np.sort(values),
            lambda: np.exp(values).cumsum(),
            lambda: np.linalg.solve(matrix, matrix),
        ],
        "SciPy": [
            lambda: scipy.linalg.eigh(matrix),
            lambda: scipy.fft.fft(values),
            lambda: scipy.sparse.linalg.splu(sparse),
            lambda: scipy.integrate.quad(lambda x: np.sin(values[:2000] * x).sum(), 0, 30),
        ],
        "pandas": [lambda: table.groupby("key").value.median(), lambda: table.merge(table[:2000], on="key")],
    }
    return lambda: [part() for part in parts[kind]]


def work(kind, seconds):
    step = training_step(kind) if kind in MODELS else numerical_step(kind)
    step()
    print(flush=True)
    sys.stdin.readline()
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        step()


def share_that_reaches(stacks):
    """`stacks` counts the files of the native frames inside the innermost Python frame, the outermost first.

    Neither tool is asked whether it has succeeded. A stack reaches Python if it begins in an extension module.
    """
    telling = {files: count for files, count in stacks.items() if not all(map(C_LIBRARY.search, files))}
    reaching = sum(count for files, count in telling.items() if EXTENSION.search(files[0]))
    return f"{reaching / sum(telling.values()):.1%} of {sum(telling.values()):,}" if telling else "failed"


def ours(kind, seconds):
    path = f"{kind}.lap"
    command = ["run", "--profile", "-o", path, SCRIPT, "--child", kind, "--seconds", str(seconds)]
    subprocess.run([sys.executable, "-m", "laptime", *command], input=b"\n", capture_output=True, check=True)
    recording = laptime.open(path)
    frames = {frame.frame: frame for frame in recording.sql("SELECT * FROM frames").itertuples()}
    step_line = next(n for n, text in enumerate(Path(SCRIPT).read_text().splitlines(), 1) if text == "        step()")
    with_python, pools = collections.Counter(), collections.Counter()
    for innermost in recording.sql("SELECT frame FROM stack_samples WHERE state = 'native'").frame:
        stack = [frames[innermost]]
        while (parent := frames.get(stack[0].parent)) is not None:
            stack.insert(0, parent)
        python = [index for index, frame in enumerate(stack) if frame.kind == "function"]
        native = [frame for frame in stack[max(python, default=0) :] if frame.kind in ("native", "state")]
        if not python:
            pools[all(frame.kind == "native" for frame in native)] += 1
        elif any(frame.file == SCRIPT and frame.line == step_line for frame in stack if frame.kind == "function"):
            with_python[tuple(frame.file if isinstance(frame.file, str) else "" for frame in native)] += 1
    whole_pools = f"{pools[True] / pools.total():.1%} of {pools.total():,}" if pools else "none"
    report = recording.report["profile"]
    cpu = sum(report[f"{state}_s"] for state in ("python", "native", "system", "spin"))
    return share_that_reaches(with_python), whole_pools, f"{report['overhead_s'] / cpu:.2%}"


def py_spy(kind, seconds):
    command = [sys.executable, SCRIPT, "--child", kind, "--seconds", str(seconds + 2)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        child.stdin.close()
        spy = [Path(sys.executable).with_name("py-spy"), "record", "--native", "-f", "raw", "-o", "spy.txt"]
        Path("spy.txt").write_text("")
        subprocess.run([*spy, "--pid", str(child.pid)], capture_output=True, check=False)
    stacks = collections.Counter()
    for line in Path("spy.txt").read_text().splitlines():
        stack, count = line.rsplit(" ", 1)
        files = [frame.rpartition("(")[2].rstrip(")") for frame in stack.split(";")]
        if python := [index for index, file in enumerate(files) if re.search(r"\.py:\d+$", file)]:
            stacks[tuple(files[python[-1] + 1 :])] += int(count)
    return share_that_reaches(stacks)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--child", help=argparse.SUPPRESS)
    parser.add_argument("--seconds", type=float, default=8, help="for each kind of work")
    parser.add_argument("--only", nargs="+", choices=WORK, default=WORK)
    parser.add_argument("--without-peers", action="store_true", help="leave py-spy out")
    options = parser.parse_args()
    if options.child:
        work(options.child, options.seconds)
        return
    peers = [] if options.without_peers else ["py-spy --native"]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        head("Native stacks that reach Python", *peers, "laptime", "Pools' stacks that are whole", "Sampler's CPU time")
        row("Target", *[""] * len(peers), "95%", "", "")
        for kind in options.only:
            row(kind, *(py_spy(kind, options.seconds) for _ in peers), *ours(kind, options.seconds))


if __name__ == "__main__":
    main()
