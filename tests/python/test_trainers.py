"""Whole runs of Hugging Face's Trainer and of Lightning, recorded and profiled."""

import json
import os
import subprocess
import sys

import pytest
from support import cli, report
from test_framework_traces import by_name
from test_steps import kinds_of, predicted_step_flops, training_steps


def run(program):
    """Gives the report, and what the program has measured itself."""
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    done = subprocess.run([sys.executable, "-m", program], capture_output=True, text=True, check=False, env=offline)
    assert done.returncode == 0, done.stderr
    result, theirs = report(), json.loads(done.stdout.splitlines()[-1])
    assert len(training_steps(result)) == theirs["updates"]
    assert by_name(result["laps"])["train"]["cpu_s"] == pytest.approx(theirs["cpu_s"], rel=0.1, abs=0.05)
    sampled = sum(result["profile"][f"{state}_s"] for state in ("python", "native", "system", "spin", "unsampled"))
    assert sampled == pytest.approx(theirs["cpu_s"], rel=0.25, abs=0.1)
    assert result["lost"] == {}
    for step in result["steps"]:
        trains = step["kind"] != "eval"
        assert (step["forward_s"] > 0, step["backward_s"] > 0, step["optimizer_s"] > 0) == (True, trains, trains)
    text = cli("report", "run.lap").stdout
    assert "eval" in text and "train" in text
    return result, theirs


@pytest.mark.timeout(600)
def test_hugging_faces_trainer_with_accumulation_and_evaluation():
    result, theirs = run("trainer_job")
    assert kinds_of(result) == "TTTeee" * 2
    # A batch takes at least 8 × 2 ms to load, and Accelerate loads one batch ahead.
    for step, batches in zip(result["steps"], [3, 2, 1, 2, 1, 0] * 2, strict=True):
        assert step["data_loading_s"] >= batches * 8 * 0.002, step["name"]
    layers = by_name(layer for layer in result["layers"] if layer["model"] == "BertForSequenceClassification")
    assert {name: layer["type"] for name, layer in layers.items()}.items() <= theirs["modules"].items()
    linear = [name for name, kind in theirs["modules"].items() if kind == "Linear"]
    assert all(layers[name]["forward_s"] > 0 and layers[name]["backward_s"] > 0 for name in linear)
    assert by_name(result["operators"])["aten::addmm"]["calls"] == len(linear) * (12 + 6)
    # Two batches, and three products for each linear layer.
    forward = 2 * (2 * 8 * 32 * (4 * 128 * 128 + 2 * 128 * 512) + 8 * 128 * (128 + 2))
    assert predicted_step_flops("run.lap", theirs["updates"], evaluations=6 * forward) == 2 * 3 * forward


@pytest.mark.timeout(600)
def test_lightning_with_its_sanity_check_and_validation():
    result, theirs = run("lightning_job")
    assert kinds_of(result) == "ee" + "TTTTeee" * 2
    for phase in ("forward", "backward"):
        # On a busy machine, a step may be interrupted between two operators.
        shares = sorted(
            step[f"{phase}_s"] / own for step, own in zip(training_steps(result), theirs[phase], strict=True)
        )
        assert 0.8 < shares[len(shares) // 2] < 1.1
    layers = by_name(result["layers"])
    assert [layers[name]["type"] for name in "01234"] == ["Linear", "ReLU", "Linear", "ReLU", "Linear"]
    assert layers["2"]["backward_s"] > layers["0"]["backward_s"] > 0
    first, forward = 2 * 512 * 256 * 1024, 2 * 512 * 1024 * (256 + 1024 + 10)
    assert predicted_step_flops("run.lap", theirs["updates"], evaluations=8 * forward) == 3 * forward - first
