"""The predictors' errors on held-out measurements, and their speed."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from laptime import _core
from laptime._importing import import_files
from laptime._predict.nvcc import compile_to_ptx
from laptime._predict.setting import shipped_model
from sklearn.ensemble import ExtraTreesRegressor
from tables import head, row

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "models"))
import timings  # noqa: E402
from rebuild import measurements_of, table_of  # noqa: E402

# Measurements, what is held out, the target in percent.
CASES = {
    "fp32 operators, time": (timings.operators, {"shape": 4, "weights": None, "family": 18}),
    "bf16 GEMM, time": (timings.bf16_gemm_time, {"weights": None, "family": 12}),
    "bf16 GEMM from 0.1 ms, power": (timings.bf16_gemm_power, {"weights": 4, "gpu": 7}),
    "bf16 attention": (timings.attention, {"weights": None, "family": None}),
    "PTX, power": (timings.kernel_power, {"kernel": 8, "row": None}),
    "AIWC kernels, time": (timings.kernel_time, {"kernel": None, "row": None}),
}
LAUNCHES = {
    "saxpy": ((4_000_000, 1, 1), (256, 1, 1), "1000000007 2 ptr ptr"),
    "stencil": ((2000, 2000, 1), (16, 16, 1), "31990 31990 ptr ptr"),
    "tiled_matmul<16>": ((2048, 2048, 1), (16, 16, 1), "32768 ptr ptr ptr"),
    "tree_sum": ((4_000_000, 1, 1), (256, 1, 1), "1000000007 ptr ptr"),
}


def percent(share):
    return "–" if share is None else f"{share * 100:,.{1 if share < 1 else 0}f}%"


def print_scores(title, held_out, target, scores, by_gpu):
    figures = ["mean_error", "median_error", "covered", "roofline_error", "constant_error"]
    for score in json.loads(scores)["scores"]:
        if by_gpu or score["gpu"] is None:
            name = title if title.endswith(score["target"]) else f"{title}, {score['target']}"
            wanted = f"{target}%" if target else "–"
            row(
                name,
                held_out + (f" ({score['gpu']})" if score["gpu"] else ""),
                wanted,
                *(percent(score[f]) for f in figures),
            )


def errors(options):
    head("Measurements", "Held out", "Target", "Mean error", "Median", "In the interval", "Roofline", "Constant")
    for title, (table, splits) in CASES.items():
        if options.only in title:
            rows = table(options.timings)
            for held_out, target in splits.items():
                # As in Mangrove, the learner is then not told which rows are of one kernel.
                told = rows.drop(columns="kernel") if held_out == "row" else rows
                scores = measurements_of(told).cross_validate(held_out, 0)[0]
                print_scores(title, held_out, target, scores, options.by_gpu)


def whole_models(options):
    catalogue = _core.Catalogue()
    families = {gpu["name"]: gpu["family"] for gpu in json.loads(shipped_model().list_gpus(catalogue)[0])["gpus"]}
    operators, graphs = timings.operators(options.timings), timings.model_operators(options.timings)
    runs = timings.model_runs(options.timings)
    runs = runs.assign(gpu=runs.gpu.map(catalogue.name_of))
    family_of_row = operators.gpu.map({name: families[catalogue.name_of(name)] for name in operators.gpu.unique()})
    results = []
    for family, own in runs.groupby(runs.gpu.map(families)):
        model = measurements_of(operators[family_of_row != family]).learn(None, 0)
        for run in own.itertuples():
            job = _core.Job.of_table(table_of(graphs[graphs.workload == run.workload]), catalogue, [run.gpu])
            found = json.loads(job.predict(catalogue, [run.gpu], model, None, None, None, False).json())
            seconds = run.total_ms / 1000
            covered = found["time_low_s"] <= seconds <= found["time_high_s"]
            ours, theirs = found["time_s"] / seconds - 1, run.neusight_predicted_ms / run.total_ms - 1
            results.append({"gpu": run.gpu, "ours": abs(ours), "bias": ours, "covered": covered, "theirs": abs(theirs)})
    results = pd.DataFrame(results)
    head("Whole models, the GPU's family held out", "Runs", "Mean error", "Bias", "In the interval", "NeuSight")
    for name, own in [*results.groupby("gpu"), ("all", results)]:
        row(name, len(own), *map(percent, own[["ours", "bias", "covered", "theirs"]].mean()))


def bert(options):
    head("BERT trace", "Shapes", "Mean error", "Median", "In the interval", "Roofline", "Error of the sum")
    for folder, gpu in {"kineto-h100-bert-small": "h100-sxm", "kineto-mi300-bert-small": "mi300x"}.items():
        (trace,) = (options.timings.parent / "traces" / folder).glob("*.json.gz")
        with tempfile.TemporaryDirectory() as scratch:
            recording = _core.Recording(import_files([str(trace)], f"{scratch}/bert.lap"))
            measurements = _core.Measurements(_core.Catalogue(), gpu)
            measurements.add_recording(recording, trace)
            score = json.loads(measurements.score(shipped_model())[0])["scores"][-1]
            command = [sys.executable, "-m", "laptime", "predict", "run", f"{scratch}/bert.lap", "--gpu", gpu, "--json"]
            predicted = json.loads(subprocess.check_output(command))["gpu_time_s"]
            measured = sum(device["kernel_s"] for device in json.loads(recording.json())["devices"])
        figures = [percent(score[figure]) for figure in ("mean_error", "median_error", "covered", "roofline_error")]
        row(gpu, score["rows"], *figures, f"{predicted / measured - 1:+.0%}")


def seconds(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def forest(options):
    """Mangrove's size: 1,650 rows, 12 features, 512 full trees. Each call predicts another row."""
    table = timings.kernel_power(options.timings).sample(2150, random_state=0)
    columns = table.select_dtypes("number").drop(columns="power_w")
    rows = np.ascontiguousarray(
        columns[columns.nunique().nlargest(10).index.union(["core_mhz", "memory_mhz"])], np.float32
    )
    targets, unseen = table.power_w.to_numpy().copy(), slice(1650, None)
    training = rows[:1650], targets[:1650]
    head("512 trees", "laptime", "scikit-learn", "Ratio")
    for threads in (1, 2):
        peer = ExtraTreesRegressor(512, random_state=0, n_jobs=threads)
        theirs = min(seconds(lambda: peer.fit(*training))[0] for _ in range(3))  # noqa: B023
        ours = min(seconds(lambda: _core.Forest.train(*training, 512, threads=threads))[0] for _ in range(3))  # noqa: B023
        row(f"Training, {threads} threads", f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.1f}×")
    trained = _core.Forest.train(*training, 512)
    peer.set_params(n_jobs=None)
    ours = statistics.median(seconds(lambda one=one: trained.predict(one))[0] for one in [*rows[unseen]] * 4)
    theirs = statistics.median(seconds(lambda one=one: peer.predict(one[None]))[0] for one in rows[unseen][:60])
    row("One prediction", f"{ours * 1e6:.0f} µs", f"{theirs * 1e3:.1f} ms", f"{theirs / ours:.0f}×")
    predictions = [trained.predict(one) for one in rows[unseen]], peer.predict(rows[unseen])
    ours, theirs = (np.mean(np.abs(values / targets[unseen] - 1)) for values in predictions)
    row("Error on 500 other rows", f"{ours:.2%}", f"{theirs:.2%}", f"{theirs / ours:.2f}×")


def ptx(_options):
    head("PTX analysis", "Threads", "Time")
    with tempfile.NamedTemporaryFile(suffix=".ptx") as file:
        compile_to_ptx(str(ROOT / "tests/kernels/kernels.cu"), file.name, [])
        for kernel, (grid, block, arguments) in LAUNCHES.items():
            start = time.perf_counter()
            _core.Job.of_kernel(file.name, file.name, kernel, grid, block, arguments.split(), [])
            row(kernel, f"{np.prod(grid + block):,}", f"{(time.perf_counter() - start) * 1e3:.1f} ms")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (errors, whole_models, bert, forest, ptx)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "timings",
        type=Path,
        nargs="?",
        default=os.environ.get("TIMINGS", "../shared/data/gpu-timings"),
        help="the folder of the GPU timings; the traces lie beside it",
    )
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--only", default="", help="the measurements whose title has these words")
    parser.add_argument("--by-gpu", action="store_true")
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options)
