"""`laptime bench` beside likwid-bench and NumPy, and its projection beside a measured step."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from tables import head, row

LAPTIME = Path(sys.executable).with_name("laptime")
LIKWID_KERNELS = {
    "fp64": "peakflops_{}_fma",
    "fp32": "peakflops_sp_{}_fma",
    "load": "load_{}",
    "copy": "copy_{}",
    "triad": "stream_{}_fma",
    "streaming-copy": "copy_mem_{}",
    "streaming-triad": "stream_mem_{}_fma",
}


def bench(*arguments):
    began = time.monotonic()
    output = subprocess.run([LAPTIME, "bench", *arguments, "--json"], capture_output=True, text=True, check=True)
    return json.loads(output.stdout), time.monotonic() - began


def likwid(point):
    is_flops = point["measure"] == "flops"
    width = "avx512" if "512" in point["kernel" if is_flops else "instructions"] else "avx"
    kernel = LIKWID_KERNELS[point["of" if is_flops else "kernel"]].format(width)
    size = 16_384 * point["threads"] if is_flops else point["bytes"]
    # Its own search for a number of passes that takes a second would take several.
    passes = max(int(point["value"] * 0.5 / (size * (4 if is_flops else 1))), 10)
    command = ["likwid-bench", "-t", kernel.replace("avx512_fma", "avx512") if "mem" in kernel else kernel]
    command += ["-i", str(passes), "-W", f"N:{size}B:{point['threads']}"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return 1e6 * float(re.search(rf"^M{'Flops' if is_flops else 'Byte'}/s:\s*(\S+)", output, re.M)[1])


def numpy_best(dtype):
    best = 0
    for side in (1024, 2048, 3072):
        matrix = np.random.default_rng(0).random((side, side), dtype)
        other, result = matrix.copy(), np.empty_like(matrix)
        for _ in range(4):
            began = time.perf_counter()
            np.matmul(matrix, other, out=result)
            best = max(best, 2 * side**3 / (time.perf_counter() - began))
    return best


def ceilings():
    result, _ = bench("machine", "--device", "cpu", "--seconds", "0.5")
    head(f"{result['threads']} threads", "laptime, best", "laptime, median", "likwid-bench", "Best", "Median")
    for point in result["points"]:
        is_flops = point["measure"] == "flops"
        if point["scope"] == "all cores" and point["of" if is_flops else "kernel"] in LIKWID_KERNELS:
            theirs = likwid(point)
            rates = (point["value"], point["median"], theirs)
            cells = [f"{rate / 1e9:.1f} G{'FLOP' if is_flops else 'B'}/s" for rate in rates]
            row(f"{point['of']}, {point['kernel']}", *cells, *(f"{rate / theirs:.0%}" for rate in rates[:2]))
    head("", "laptime's peak", "NumPy's best product", "Ratio")
    for name, dtype in (("fp64", np.float64), ("fp32", np.float32)):
        ours, theirs = result["peak_flops"][name], numpy_best(dtype)
        row(name, f"{ours / 1e9:.1f} GFLOP/s", f"{theirs / 1e9:.1f} GFLOP/s", f"{ours / theirs:.0%}")


def projection():
    bench("collectives", "--ops", "all-reduce", "--ranks", "2", "-o", "links.json")
    bench("models", "--quick", "--mode", "train", "--ranks", "1,2", "--seconds", "4", "-o", "models.json")
    head("Two ranks", "Projected step", "Measured", "Error")
    errors = []
    for projected in bench("compare", "models.json", "links.json", "--ranks", "2")[0]["projections"]:
        expected, measured = (projected["steps"][0][key] for key in ("projected_time_s", "measured_time_s"))
        errors.append(expected / measured - 1)
        row(
            projected["setting"]["model"],
            f"{expected * 1e3:,.0f} ms",
            f"{measured * 1e3:,.0f} ms",
            f"{errors[-1]:+.0%}",
        )
    row("median", "", "", f"{statistics.median(map(abs, errors)):.0%}")


def quick_sweeps():
    head("`--quick`", "Time", "Target")
    for kind, target in (("machine", 30), ("collectives", 180), ("models", 180)):
        row(kind, f"{bench(kind, '--quick')[1]:.0f} s", f"{target} s")


def main():
    parts = {"ceilings": ceilings, "projection": projection, "quick": quick_sweeps}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(parts))
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["LAPTIME_DIR"] = folder
        for name, part in parts.items():
            if only in (None, name):
                part()


if __name__ == "__main__":
    main()
