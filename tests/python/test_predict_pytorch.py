import copy
import json
import types

import laptime
import pytest
import torch
from support import cli, record, recordings
from torch import nn
from torch.utils.checkpoint import checkpoint

GIB = 1 << 30
TRAINING = """
import torch
model = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.GELU(), torch.nn.Linear(512, 128))
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(4):
    optimizer.zero_grad()
    model(torch.randn(64, 256)).mean().backward()
    optimizer.step()
"""
# The first layer's input needs no gradient.
STEP_FLOPS = 2 * 64 * (2 * 256 * 512 + 3 * 512 * 128)


def perceptron():
    return nn.Sequential(nn.Linear(256, 512), nn.GELU(), nn.Linear(512, 128))


def product_flops(rows):
    return sum(2 * row["b"] * row["m"] * row["n"] * row["k"] * row["count"] for row in rows if "mm" in row["op"])


def test_inference_and_training_have_their_known_products():
    inference = laptime.predict(perceptron(), torch.randn(64, 256), "l4").report
    assert product_flops(inference["rows"]) == 2 * 64 * (256 * 512 + 512 * 128)
    training = laptime.predict(perceptron(), torch.randn(64, 256), "l4", training=True).report
    assert product_flops(training["rows"]) == STEP_FLOPS
    assert inference["unmodelled"] == training["unmodelled"] == []
    assert training["step"]["time_s"] > 2 * inference["time_s"]


def test_the_model_and_the_random_state_are_left_as_they_are():
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Dropout()).eval()
    images = torch.randn(2, 3, 16, 16)
    before, random_state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    laptime.predict(model, images, "l4", training=True)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert not model.training
    assert all(parameter.grad is None for parameter in model.parameters())


def test_a_model_too_large_for_this_machine_is_followed_on_the_meta_device():
    with torch.device("meta"):
        model = nn.Sequential(*(nn.Linear(16384, 16384, bias=False) for _ in range(30)))
        batch = torch.empty(4096, 16384)
    prediction = laptime.predict(model, batch, ["l4", "h100-sxm"], prices={"h100-sxm": 3.6})
    assert prediction.report["peak_memory_bytes"] == 30 * GIB + 3 * GIB // 4
    assert list(prediction.gpus.fits) == [False, True]
    h100 = prediction.gpus.loc["h100-sxm"]
    assert 1 < h100.time_s / (30 * 2 * 4096 * 16384**2 / 67e12) < 1.6
    assert h100.cost == pytest.approx(h100.time_s / 1000)
    # Weights, gradients and AdamW's two moments.
    assert laptime.predict(model, batch, "l4", training=True).report["peak_memory_bytes"] > 120 * GIB


def test_autocast_makes_products_faster_where_the_gpu_has_the_type():
    with torch.device("meta"):
        model, batch = nn.Linear(8192, 8192), torch.empty(8192, 8192)
    full, half = (
        laptime.predict(model, batch, ["a100-sxm", "t4"], dtype=dtype).gpus for dtype in (None, torch.bfloat16)
    )
    assert 6 < full.time_s["a100-sxm"] / half.time_s["a100-sxm"] < 16
    assert half.problem["t4"] == "has no bf16"
    assert half.time_s.isna()["t4"]


def test_attention_is_one_launch_as_on_a_gpu():
    layer = nn.TransformerEncoderLayer(256, 4, batch_first=True)
    prediction = laptime.predict(layer, torch.randn(2, 128, 256), "l4", training=True)
    attention = prediction.operators.query("op.str.contains('attention')")
    assert attention[["b", "m", "n", "k", "count"]].to_numpy().tolist() == [[8, 128, 128, 64, 1]] * 2
    assert prediction.unmodelled.empty


class Checkpointed(nn.Sequential):
    def forward(self, batch):
        for block in self:
            batch = checkpoint(block, batch, use_reentrant=False)
        return batch


def test_checkpoints_trade_time_for_memory():
    with torch.device("meta"):
        blocks = [nn.TransformerEncoderLayer(256, 4, batch_first=True) for _ in range(4)]
        batch = torch.empty(64, 512, 256)
    plain, saving = (
        laptime.predict(kind(*blocks), batch, "l4", training=True).report for kind in (nn.Sequential, Checkpointed)
    )
    assert saving["peak_memory_bytes"] < 0.6 * plain["peak_memory_bytes"]
    assert product_flops(saving["rows"]) / product_flops(plain["rows"]) == pytest.approx(4 / 3, rel=0.05)


class Remembering(nn.Linear):
    def forward(self, cache):
        cache.rows.append(super().forward(cache.rows[-1]))
        return cache.rows[-1]


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_tensors_in_objects_and_closures_are_followed_and_left_alone(device):
    with torch.device(device):
        model, rows, labels = Remembering(8, 4), torch.ones(5, 8), torch.zeros(5, dtype=torch.long)
    cache = types.SimpleNamespace(rows=[rows])
    found = laptime.predict(
        model, cache, "l4", training=True, loss=lambda out: nn.functional.cross_entropy(out, labels)
    )
    assert product_flops(found.report["rows"]) == 2 * (2 * 5 * 8 * 4)
    assert [row is rows for row in cache.rows] == [True]


def test_a_model_in_bf16_can_be_asked_for_in_fp16():
    found = laptime.predict(perceptron().bfloat16(), torch.ones(4, 256).bfloat16(), "t4", dtype="fp16")
    assert set(found.operators.dtype) == {"fp16"}


class Spectral(nn.Module):
    def forward(self, signal):
        return torch.fft.rfft(signal).real + 1


class Choosy(nn.Linear):
    def forward(self, rows):
        return super().forward(rows[rows[:, 0] > 0])


def test_operators_without_a_model_are_listed_with_their_share():
    prediction = laptime.predict(Spectral(), torch.randn(64, 1024), "l4")
    assert list(prediction.unmodelled.name) == ["aten::_fft_r2c"]
    assert 0.3 < prediction.unmodelled.share[0] < 1
    assert "too short" in repr(prediction)


def test_a_course_that_depends_on_data_needs_real_tensors():
    rows = torch.cat([torch.ones(5, 8), -torch.ones(3, 8)])
    assert product_flops(laptime.predict(Choosy(8, 4), rows, "l4").report["rows"]) == 2 * 5 * 8 * 4
    with pytest.raises(ValueError, match="depends on its data"):
        laptime.predict(Choosy(8, 4, device="meta"), rows, "l4")


def test_bad_arguments_name_the_cause():
    batch = torch.randn(1, 256)
    with pytest.raises(ValueError, match="mi300x"):
        laptime.predict(perceptron(), batch, "mi300")
    with pytest.raises(TypeError, match="not function"):
        laptime.predict(perceptron, batch, "l4")
    with pytest.raises(ValueError, match="adamw"):
        laptime.predict(perceptron(), batch, "l4", training=True, optimizer="lion")


def test_a_profile_on_the_cpu_gives_a_step_on_each_gpu():
    record(TRAINING, "--profile")
    found = json.loads(cli("predict", "run", "run.lap", "--gpu", "l4", "mi300x", "--price", "l4=1", "--json").stdout)
    assert product_flops(found["rows"]) == 4 * STEP_FLOPS
    assert [gpu["fits"] for gpu in found["gpus"]] == [True, True]
    assert 0 < found["step"]["time_s"] * found["steps"] <= found["time_s"] * 1.001
    assert found["step"]["cost"] == pytest.approx(found["step"]["time_s"] / 3600)


def test_a_profile_fuses_what_a_gpu_fuses():
    script = """
    import torch
    from torch.nn import functional
    weights = torch.ones(64, 64, requires_grad=True)
    heads = torch.ones(2, 4, 128, 64) @ weights
    mixed = functional.scaled_dot_product_attention(heads, heads, heads, dropout_p=0.1, is_causal=True)
    (functional.dropout(mixed) @ weights).sum().backward()
    """
    record(script, "--profile")
    rows = json.loads(cli("predict", "run", "run.lap", "--gpu", "l4", "--json").stdout)["rows"]
    assert product_flops(rows) == 5 * 2 * 1024 * 64 * 64
    fused = {row["op"]: row["count"] for row in rows if "attention" in row["op"] or "dropout" in row["op"]}
    assert fused == {f"aten::{op}{way}": 1 for op in ("fused_attention", "native_dropout") for way in ("", "_backward")}
    assert not [row for row in rows if row["op"] in ("aten::mul", "aten::bernoulli_", "aten::_safe_softmax")]


def test_a_recording_without_a_profile_says_what_to_do():
    record("pass")
    result = cli("predict", "run", "run.lap", "--gpu", "l4")
    assert result.returncode == 2
    assert "--profile" in result.stderr


def test_a_profiled_cell_is_shown_as_a_table_and_a_chart(start_kernel):
    kernel = start_kernel()
    kernel.run("%load_ext laptime\nimport torch")
    kernel.run("%%laptime profile\ntorch.ones(100, 100) @ torch.ones(100, 100)")
    kernel.run("%%laptime profile" + TRAINING)
    (shown,) = [one for one in kernel.displays("%laptime predict --gpu l4 h100-sxm") if "h100-sxm" in one["text/plain"]]
    assert "<img" in shown["text/html"]
    assert "energy" in shown["text/plain"]
    assert product_flops(json.loads(kernel.run("%laptime predict --gpu l4 --json"))["rows"]) == 4 * STEP_FLOPS
    assert product_flops(json.loads(kernel.run("%laptime predict --cell 2 --gpu l4 --json"))["rows"]) == 2 * 100**3
    kernel.run("%%laptime profile" + TRAINING)
    found = json.loads(cli("predict", "run", str(recordings()[0]), "--gpu", "l4", "--json").stdout)
    assert product_flops(found["rows"]) == 2 * 100**3 + 8 * STEP_FLOPS
    assert not [assumption for assumption in found["assumptions"] if "processes ran" in assumption]


def test_a_fused_optimizer_moves_its_parameters_and_their_state():
    weight = torch.nn.Parameter(torch.ones(2048, 2048))
    optimizer = torch.optim.AdamW([weight], fused=True)
    with laptime.record("run.lap", profile=True):
        for _ in range(3):
            weight.sum().backward()
            optimizer.step()
    rows = json.loads(cli("predict", "run", "run.lap", "--gpu", "t4", "--json").stdout)["rows"]
    (update,) = [row for row in rows if row["op"] == "aten::_fused_adamw_"]
    # Four reads and three writes at the T4's 320 GB/s, of which a kernel reaches most.
    assert 1 < update["time_s"] / (3 * 7 * weight.nbytes / 320e9) < 1.8
