"""How well tune_precision chooses, and with how many evaluations.

Costs are supplied, so that the search has something to choose on any machine. It downloads one small model.
"""

import argparse
import copy
import itertools
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import laptime
import torch
from tables import head, row
from torch import nn

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/python/programs"))
from models import with_planted_layers

TRANSFORMERS = "5.27.1"
PRETRAINED = "sentence-transformers/all-MiniLM-L6-v2"
COSTS = {"fp32": 1, "bf16": 0.45, "fp16": 0.55}
SENTENCES = [
    "The cluster was busy all night.",
    "Rounding errors add up slowly.",
    "She measured every layer twice.",
    "Rain is expected in the north.",
]


def planted():
    head("Planted layers", "Kept exactly those", "Error on other inputs", "Autocast: bf16, fp16", "Tolerance")
    for depth, count in [(8, 2), (24, 5)]:
        plans = []
        for seed in range(10):
            torch.manual_seed(seed)
            model = with_planted_layers(depth, random.Random(seed).sample(range(depth), count))
            plans.append(laptime.tune_precision(model, torch.randn(128, 64), tolerance=0.03, costs=COSTS))
        exact = [all((one == "fp32") == ("sensitive" in name) for name, one in plan.layers.items()) for plan in plans]
        autocast = ", ".join(f"{min(plan.autocast_errors[name] for plan in plans):.2f}" for name in ("bf16", "fp16"))
        worst = max(plan.checked_error for plan in plans)
        row(f"{count} of {depth}", f"{sum(exact)} of 10 models", f"≤ {worst:.3f}", f"≥ {autocast}", 0.03)


@torch.no_grad()
def excess_over_best(seed, depth=6):
    chance = random.Random(seed)
    torch.manual_seed(seed)
    model, x = with_planted_layers(depth, ()), torch.randn(64, 64)
    names = [name for name, module in model.named_modules() if isinstance(module, nn.Linear)]
    sizes = {name: chance.uniform(1, 10) for name in names}
    costs = {
        name: {"fp32": size, "bf16": size * chance.uniform(0.2, 0.6), "fp16": size * chance.uniform(0.4, 0.9)}
        for name, size in sizes.items()
    }
    tolerance = 10 ** chance.uniform(-3.3, -2.1)
    plan = laptime.tune_precision(model, x, tolerance, costs=costs, check_inputs=x)
    exact = copy.deepcopy(model).double()(x.double())
    every = [dict(zip(names, choice, strict=True)) for choice in itertools.product(COSTS, repeat=depth)]
    best = min(
        sum(costs[name][one] for name, one in layers.items())
        for layers in every
        if (laptime.PrecisionPlan(layers).apply(model)(x) - exact).norm() / exact.norm() <= tolerance
    )
    return plan.cost / best - 1, plan.evaluations


def enumerated(models=40):
    head("Against all 729 plans of 6 layers", "Found the best", "Largest excess", "Target", "Evaluations")
    excesses, evaluations = zip(*map(excess_over_best, range(models)), strict=True)
    found = sum(excess < 1e-9 for excess in excesses)
    row(f"{models} models", found, f"{max(excesses):.1%}", "2%", f"≤ {max(evaluations)}")


def pretrained(folder, plot):
    pip = [sys.executable, "-m", "pip", "install", "-qqq", "--target", folder, f"transformers=={TRANSFORMERS}"]
    subprocess.run(pip, check=True)
    sys.path.append(folder)
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    batch = dict(transformers.AutoTokenizer.from_pretrained(PRETRAINED)(SENTENCES, padding=True, return_tensors="pt"))
    head("all-MiniLM-L6-v2", "Layers", "Evaluations", "For each", "Cost of fp32's", "Error", "On other inputs", "Took")
    for blocks in (1, 2, 4, 6):
        model = transformers.AutoModel.from_pretrained(PRETRAINED, num_hidden_layers=blocks)
        began = time.monotonic()
        plan = laptime.tune_precision(model, batch, tolerance=0.003, costs=COSTS)
        row(
            f"{blocks} of its 6 blocks",
            len(plan.layers),
            plan.evaluations,
            f"{plan.evaluations / len(plan.layers):.1f}",
            f"{plan.cost / plan.fp32_cost:.0%}",
            f"{plan.error:.4f}",
            f"{plan.checked_error:.4f}",
            f"{time.monotonic() - began:.0f} s",
        )
    head("The whole model", "Result")
    row("Autocast's errors", ", ".join(f"{error:.4f} in {name}" for name, error in plan.autocast_errors.items()))
    row("With measured costs", " ".join(laptime.tune_precision(model, batch, tolerance=0.003).notes))
    if plot:
        plan.plot(plot)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", metavar="FILE", help="draw the pretrained model's plan")
    options = parser.parse_args()
    planted()
    enumerated()
    with tempfile.TemporaryDirectory() as folder:
        pretrained(folder, options.plot)


if __name__ == "__main__":
    main()
