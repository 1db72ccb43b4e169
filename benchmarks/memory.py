"""How right a profile's bytes are and what sampling them costs, beside memray and Scalene."""

import argparse
import collections
import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import laptime
from sampling import SCALENE, SETTLING_S, training_step
from tables import head, row

MEMRAY = "1.21.1"
SCRIPT = str(Path(__file__).resolve())
CASES = runpy.run_path(Path(SCRIPT).parents[1] / "tests/python/programs/allocating.py")
LAPTIME = str(Path(sys.executable).with_name("laptime"))
UNDER_SCALENE = [sys.executable, "-m", "scalene", "run", "--memory", "-o", "scalene.json"]
WORKLOADS = ("pandas pipeline", "transformer step", "small objects")
PEERS_PATIENCE_S = 120
MIB = 1 << 20


def by_laptime(script):
    subprocess.run([LAPTIME, "run", "--profile", "-o", f"{script}.lap", script], check=True, capture_output=True)
    report = subprocess.run([LAPTIME, "report", f"{script}.lap", "--json"], check=True, capture_output=True).stdout
    return json.loads(report)


def lines_by_laptime(script):
    return {line["line"]: line["retained_bytes"] for line in by_laptime(script)["lines"]}


def lines_by_memray(script):
    import memray

    subprocess.run([sys.executable, "-m", "memray", "run", "-qfo", "memray.bin", script], check=True)
    lines = collections.Counter()
    for record in memray.FileReader("memray.bin").get_high_watermark_allocation_records():
        own = [line for _, file, line in record.stack_trace() if file.endswith(script)]
        lines[own[0] if own else None] += record.size
    return lines


def lines_by_scalene(script):
    subprocess.run([*UNDER_SCALENE, script], check=True, capture_output=True, timeout=PEERS_PATIENCE_S)
    files = json.loads(Path("scalene.json").read_text())["files"]
    own = (lines for file, lines in files.items() if file.endswith(script))
    return {line["lineno"]: line["n_peak_mb"] * MIB for file in own for line in file["lines"]}


def accuracy(title, cases, target):
    head(title, "laptime", "memray", "Scalene", "Target")
    script = f"{len(title)}.py"
    Path(script).write_text(code := CASES["script_of"](cases))
    found = [tool(script) for tool in (lines_by_laptime, lines_by_memray, lines_by_scalene)]
    for name, (_, _, size) in cases.items():
        (number,) = (number for number, line in enumerate(code.splitlines(), 1) if line.endswith(f"# {name}"))
        row(name, *(f"{(lines.get(number) or 0) / size - 1:+.1%}" for lines in found), target)


def train_language_model():
    """Prints the computed sizes. Those of the activations are of all that autograd saves, and of the result."""
    import torch
    import transformers

    config = transformers.BertConfig(
        num_hidden_layers=4, hidden_size=256, num_attention_heads=4, intermediate_size=1024
    )
    model, ids = transformers.BertModel(config, add_pooling_layer=False), torch.ones(16, 128, dtype=torch.long)
    optimizer, saved = torch.optim.AdamW(model.parameters()), {}

    def note(tensor):
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    for _ in range(3):
        saved.clear()
        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            loss = note(model(ids).last_hidden_state).sum()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    weights = {weight.data_ptr(): weight.nbytes for weight in model.parameters()}
    size, activations = sum(weights.values()), sum(size for at, size in saved.items() if at not in weights)
    sizes = {"parameters": size, "gradients": size, "optimizer": 2 * size, "activations": activations}
    Path("sizes.json").write_text(json.dumps(sizes))


def parts():
    head("A part of BERT's training, at its highest", "Computed", "laptime", "Error", "Target")
    code = f"import sys; sys.path.append({os.path.dirname(SCRIPT)!r})\nimport memory; memory.train_language_model()"
    Path("bert.py").write_text(code)
    memory = by_laptime("bert.py")["memory"]
    for part, size in json.loads(Path("sizes.json").read_text()).items():
        found = memory[f"highest_{part}_bytes"]
        row(part, f"{size / MIB:.1f} MiB", f"{found / MIB:.1f} MiB", f"{found / size - 1:+.1%}", "5%")


def workload(name):
    if name == "transformer step":
        return training_step("transformer")
    if name == "small objects":
        return lambda: {number: [number, str(number)] for number in range(200_000)}
    import numpy as np
    import pandas as pd

    chance = np.random.default_rng(0)
    orders = pd.DataFrame({"user": chance.integers(0, 50_000, 500_000), "price": chance.random(500_000)})
    users = pd.DataFrame({"user": np.arange(50_000), "town": chance.integers(0, 300, 50_000).astype(str)})
    return lambda: orders.merge(users).groupby("town").apply(lambda part: part.price.sort_values().tail().mean())


def seconds_for(step, block_s):
    began, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < block_s:
        step()
        count += 1
    return elapsed / count


def time_blocks(name, tool, rounds, block_s):
    """Prints the ratios of blocks with the tool to those without. For laptime those are profiled too."""
    step, ratios = workload(name), []
    seconds_for(step, block_s)

    def block(number, is_on):
        if tool == "laptime":
            os.environ["LAPTIME_ALLOCATIONS"] = str(int(is_on))
            with laptime.record(f"{os.getpid()}-{number}-{is_on}.lap", profile=True):
                seconds_for(step, SETTLING_S)
                return seconds_for(step, block_s)
        if not is_on:
            return seconds_for(step, block_s)
        import memray

        with memray.Tracker(destination=memray.FileDestination("memray.bin", overwrite=True)):
            return seconds_for(step, block_s)

    for number in range(rounds):
        times = {is_on: block(number, is_on) for is_on in (number % 2 == 0, number % 2 == 1)}
        ratios.append(times[True] / times[False])
    print(json.dumps(ratios))


def ratios_under_scalene(name, block_s):
    """Its allocator is preloaded, so it is compared across processes."""

    def seconds(*launcher):
        command = [*launcher, SCRIPT, *(["---"] if len(launcher) > 1 else []), "--once", name, "--block", str(block_s)]
        subprocess.run(command, check=True, capture_output=True, timeout=PEERS_PATIENCE_S)
        return float(Path("seconds").read_text())

    return [seconds(*UNDER_SCALENE) / seconds(sys.executable) for _ in range(3)]


def overhead(rounds, block_s):
    def slower(ratios):
        error = 1.96 * 1.25 * statistics.stdev(ratios) / len(ratios) ** 0.5
        return f"{statistics.median(ratios) - 1:+.1%} ± {error:.1%}"

    def blocks(name, tool, count):
        command = [sys.executable, SCRIPT, "--blocks", name, tool, "--rounds", str(count), "--block", str(block_s)]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    head("Sampling allocations makes it slower by", "laptime", "memray", "Scalene", "Target")
    for name in WORKLOADS:
        found = (
            blocks(name, "laptime", rounds),
            blocks(name, "memray", max(rounds // 4, 2)),
            ratios_under_scalene(name, block_s),
        )
        row(name, *map(slower, found), "half of either" if name == "small objects" else "3%")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--block", type=float, default=0.7, help="its seconds")
    parser.add_argument("--blocks", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--once", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.blocks:
        time_blocks(*options.blocks, options.rounds, options.block)
    elif options.once:
        (step := workload(options.once))()
        Path("seconds").write_text(str(seconds_for(step, options.block)))
    else:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            install = [sys.executable, "-m", "pip", "install", "-qqq", "--target", "peer", "--upgrade"]
            subprocess.run([*install, f"scalene=={SCALENE}", f"memray=={MEMRAY}"], check=True)
            sys.path.append(os.path.abspath("peer"))
            Path("sitecustomize.py").write_text(f"import sys; sys.path.append({sys.path[-1]!r})")
            os.environ["PYTHONPATH"] = folder
            accuracy("Error on a line with one large block", CASES["LARGE"], "5%")
            accuracy("Error on a line with 100 MiB of small ones", CASES["SMALL"], "15%")
            parts()
            overhead(options.rounds, options.block)


if __name__ == "__main__":
    main()
