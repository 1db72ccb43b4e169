"""What tracing costs, beside viztracer and cProfile."""

import argparse
import ast
import contextlib
import cProfile
import difflib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import laptime
from tables import head, row

ROOT = Path(__file__).resolve().parents[1]
VIZTRACER = "1.1.1"
ROUNDS, REPEATS = 20, 8

WORKLOADS = """
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)

class Point:
    def __init__(self, x, y): self.x, self.y = x, y
    def norm(self): return abs(self.x) + abs(self.y)

def label(n, table): return table.get(n % 7) or str(n).zfill(3)

def mixed(count):
    table, points = {1: "one"}, []
    for n in range(count):
        points.append(Point(n, len(label(n, table))).norm())
"""
FIB_26_CALLS = 392_835


def workloads():
    """Fresh code each time, so that no tool finds it instrumented by another."""
    module = {"__name__": "workloads"}
    exec(compile(WORKLOADS, "workloads.py", "exec"), module)
    return module


@contextlib.contextmanager
def with_laptime(**options):
    with laptime.record("calls.lap", trace=True, **options):
        yield
    shutil.rmtree("calls.lap")


def tools():
    from viztracer import VizTracer

    @contextlib.contextmanager
    def with_viztracer(c_calls):
        tracer = VizTracer(verbose=0, ignore_c_function=not c_calls, register_global=False)
        tracer.start()
        yield
        tracer.stop()

    return {
        "none": contextlib.nullcontext,
        "excluded": lambda: with_laptime(exclude="workloads"),
        "too deep": lambda: with_laptime(depth=1),
        **{f"laptime {c}": lambda c=c: with_laptime(c_calls=c) for c in (False, True)},
        **{f"viztracer {c}": lambda c=c: with_viztracer(c) for c in (False, True)},
        **{f"cProfile {c}": lambda c=c: cProfile.Profile(builtins=c) for c in (False, True)},
    }


def measure_calls():
    """In each Python: nanoseconds of the thread's CPU time for a call, the least of many short runs."""
    least = {}
    for _ in range(ROUNDS):
        for tool, tracing in tools().items():
            module = workloads()
            with tracing():
                for name, argument, calls in [("fib", 21, 35_421), ("mixed", 10_000, 30_001)] * REPEATS:
                    work = module[name]
                    start = time.thread_time_ns()
                    work(argument)
                    took = (time.thread_time_ns() - start) / calls
                    least[f"{name} {tool}"] = min(took, least.get(f"{name} {tool}", took))
    print(json.dumps(least))


def version_of(python):
    return subprocess.check_output([python, "-V"], text=True).split()[1].rpartition(".")[0]


def print_calls(pythons):
    head("Added to a call, in ns", "laptime", "viztracer", "cProfile", "Ratios", "Targets", "Excluded", "Too deep")
    for python in pythons:
        version = version_of(python)
        peer = ["--target", f"peer{version}", f"viztracer=={VIZTRACER}"]
        subprocess.run([python, "-m", "pip", "install", "-qqq", *peer], check=True)
        environment = os.environ | {"PYTHONPATH": f"peer{version}"}
        least = json.loads(subprocess.check_output([python, __file__, "--measure", "calls"], env=environment))
        for name, c_calls in (("fib", False), ("mixed", False), ("mixed", True)):
            keys = [*(f"{tool} {c_calls}" for tool in ("laptime", "viztracer", "cProfile")), "excluded", "too deep"]
            ours, viztracer, profile, *filtered = (least[f"{name} {key}"] - least[f"{name} none"] for key in keys)
            row(
                f"{version}, {name}{', with C calls' * c_calls}",
                *(f"{added:.0f}" for added in (ours, viztracer, profile)),
                f"{ours / viztracer:.2f}, {ours / profile:.2f}",
                "1, 1" if version == "3.11" else "0.67, 0.5",
                *("" if c_calls else str(round(added)) for added in filtered),
            )


def status_bytes(pid, key):
    return int(re.search(rf"{key}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def cpu_of(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def trace_bytes(recording):
    return sum(file.stat().st_size for file in Path(recording).glob("tracer-*"))


def measure_scale():
    fib, repeats = workloads()["fib"], 255
    before = status_bytes("self", "VmRSS")
    with laptime.record("long.lap", trace=True):
        for _ in range(repeats):
            fib(26)
        (monitor,) = (file.stem.rpartition("-")[2] for file in Path("long.lap").glob("monitor-*"))
        # The buffers that both have mapped count twice.
        added = status_bytes("self", "VmHWM") - before + status_bytes(monitor, "VmHWM")
        monitors_cpu = cpu_of(monitor)
    start = time.monotonic()
    report = json.loads(subprocess.check_output([sys.executable, "-m", "laptime", "report", "long.lap", "--json"]))
    took = time.monotonic() - start
    calls = repeats * FIB_26_CALLS
    counted = next(function["calls"] for function in report["functions"] if function["name"] == "fib")
    row(f"Of {calls:,} calls, lost", str(calls - counted), "0")
    row("… memory added, in the program and the monitor", f"{added / 1e6:.0f} MB", "100 MB")
    row("… the monitor's CPU time for a call", f"{monitors_cpu / calls * 1e9:.0f} ns", "")
    row("… on disk, for an event", f"{trace_bytes('long.lap') / calls / 2:.1f} bytes", "4 bytes")
    row("… `laptime report --json`", f"{took:.1f} s", "5 s")

    with laptime.record("varied.lap", trace=True, c_calls=True):
        for file in sorted(Path(ast.__file__).parent.glob("[a-c]*.py")):
            source = file.read_text()
            list(difflib.unified_diff(source.splitlines(), ast.unparse(ast.parse(source)).splitlines()))
        for module in ("asyncio", "unittest", "email.mime.multipart", "xml.dom.minidom", "numpy"):
            __import__(module)
    report = laptime.open("varied.lap").report
    size = trace_bytes("varied.lap") / report["tracing"]["calls"] / 2
    row(
        f"On disk, for an event of a program with {len(report['functions']):,} functions",
        f"{size:.1f} bytes",
        "4 bytes",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["calls", "scale"])
    parser.add_argument("--pythons", nargs="+", help="default: this one, and those of `make other-pythons`")
    parser.add_argument("--measure", choices=["calls", "scale"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return measure_calls() if options.measure == "calls" else measure_scale()
    found = [sys.executable, *sorted(ROOT.glob("build/python*/venv/bin/python"))]
    pythons = [os.path.abspath(python) for python in options.pythons or found]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        if options.only != "scale":
            print_calls(pythons)
        if options.only != "calls":
            head(f"Python {version_of(pythons[-1])}", "laptime", "Target")
            subprocess.run([pythons[-1], __file__, "--measure", "scale"], check=True)
    return None


if __name__ == "__main__":
    main()
