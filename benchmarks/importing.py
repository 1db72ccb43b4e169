"""What importing Kineto traces costs, beside HolisticTraceAnalysis."""

import argparse
import contextlib
import gzip
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tables import beside_peer, head

HTA = "0.5.0"
LAPTIME = str(Path(sys.executable).with_name("laptime"))
STEP_US = 20_000

# Loading the trace, and the three tables that are nearest to our summary.
THEIRS = """
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_dir="trace")
analysis.get_temporal_breakdown(visualize=False)
analysis.get_gpu_kernel_breakdown(visualize=False)
analysis.get_idle_time_breakdown(visualize=False)
"""


def step_events(step):
    """400 operators that each hold another and launch a kernel, with Kineto's own fields."""
    start = 1_000_000 + step * STEP_US
    host = {"ph": "X", "pid": 100, "tid": 100}
    yield {
        **host,
        "cat": "user_annotation",
        "name": f"ProfilerStep#{step}",
        "ts": start,
        "dur": STEP_US - 1,
        "args": {},
    }
    for index in range(400):
        at, link, size = start + 10 + 45 * index, step * 400 + index + 1, 64 * (1 + index % 20)
        shapes = {
            "Input Dims": [[size], [32, size], [size, size], [], []],
            "Input type": ["float", "float", "float", "Scalar", "Scalar"],
            "Concrete Inputs": ["", "", "", "1", "1"],
        }
        for inset, name in enumerate(("aten::linear", "aten::addmm")):
            arguments = {"External id": link, "Sequence number": link, "Fwd thread id": 0, **shapes, "Ev Idx": link}
            yield {**host, "cat": "cpu_op", "name": name, "ts": at + inset, "dur": 30 - 2 * inset, "args": arguments}
        launch = {"External id": link, "cbid": 211, "correlation": link}
        yield {**host, "cat": "cuda_runtime", "name": "cudaLaunchKernel", "ts": at + 9, "dur": 7, "args": launch}
        yield {**host, "ph": "s", "id": link, "ts": at + 9, "cat": "ac2g", "name": "ac2g"}
        device = {"ph": "X", "pid": 0, "tid": 7, "ts": at + 20}
        kernel = {
            **launch,
            "device": 0,
            "stream": 7,
            "registers per thread": 96,
            "grid": [size, 1, 1],
            "block": [128, 1, 1],
        }
        yield {**device, "cat": "kernel", "name": f"ampere_sgemm_128x{size}_tn", "dur": 11 + index % 23, "args": kernel}
        yield {**device, "ph": "f", "id": link, "cat": "ac2g", "name": "ac2g", "bp": "e"}


def write_trace(path, size):
    with open(path, "w") as file:
        file.write('{"schemaVersion": 1, "distributedInfo": {"rank": 0},\n"traceEvents": [\n')
        step = 0
        while file.tell() < size:
            file.write(",\n" * (step > 0) + ",\n".join(map(json.dumps, step_events(step))))
            step += 1
        file.write("]}")


def measured(*command):
    """Its time and its peak memory. A small program is in between, because a child starts with its parent's peak."""
    start = time.monotonic()
    result = subprocess.run([sys.executable, "-S", "-c", PEAK, *command], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return time.monotonic() - start, int(result.stdout) * 1024


PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def ours():
    shutil.rmtree("run.lap", ignore_errors=True)
    steps = measured(LAPTIME, "import", "trace", "-o", "run.lap"), measured(LAPTIME, "report", "run.lap", "--json")
    return sum(seconds for seconds, _ in steps), max(peak for _, peak in steps)


def compare(what):
    (seconds, peak), (their_seconds, their_peak) = (
        min(ours() for _ in range(2)),
        min(measured("peer/bin/python", "-c", THEIRS) for _ in range(2)),
    )
    beside_peer(what, f"{seconds:.2f} s", f"{their_seconds:.1f} s", f"1/{their_seconds / seconds:.0f}", "1/5")
    beside_peer("… peak memory", f"{peak / 1e6:.0f} MB", f"{their_peak / 1e6:,.0f} MB", f"1/{their_peak / peak:.0f}")


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", "peer"], check=True)
        pip = [sys.executable, "-m", "pip", "--python", "peer/bin/python", "install", "-qqq"]
        subprocess.run([*pip, "--no-deps", f"HolisticTraceAnalysis=={HTA}"], check=True)
        subprocess.run(
            [
                *pip,
                "pandas==2.2.3",
                "plotly==5.24.1",
                "networkx==3.6.1",
                "psutil",
                "pydot",
                "pyyaml",
                "--no-warn-conflicts",
            ],
            check=True,
        )
        head("Import and summary", "laptime", f"HolisticTraceAnalysis {HTA}", "Ratio", "Target")
        Path("trace").mkdir()
        write_trace(plain := Path("trace/rank0.json"), 100e6)
        compare("A trace of 100 MB")
        (packed := Path("trace/rank0.json.gz")).write_bytes(gzip.compress(plain.read_bytes(), 6))
        plain.unlink()
        compare("The same with gzip")
        packed.unlink()
        write_trace(plain, 1e9)
        seconds, peak = ours()
        beside_peer("A trace of 1 GB", f"{seconds:.1f} s")
        beside_peer("… peak memory", f"{peak / 1e6:.0f} MB", target="500 MB")


if __name__ == "__main__":
    main()
