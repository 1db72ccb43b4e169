"""A model's part in the peak, against the computed sizes."""

import pytest
from support import MIB, python, report
from test_gpus import machine  # noqa: F401

MODEL = """
import torch
from torch import nn
model = nn.Sequential(nn.Linear(1024, 2048), nn.ReLU(), nn.Linear(2048, 2048), nn.Tanh(), nn.Linear(2048, 8))
optimizer = torch.optim.Adam(model.parameters())
def step(rows):
    optimizer.zero_grad()
    model(torch.ones(rows, 1024)).sum().backward()
    optimizer.step()
"""
WEIGHTS = 4 * (1025 * 2048 + 2049 * 2048 + 2049 * 8)
PARTS = ("parameters", "gradients", "optimizer", "activations", "kv_cache", "other")


def measured(code):
    result = python(code)
    assert result.returncode == 0, result.stderr
    found = report()
    assert sum(found["memory"][f"{part}_bytes"] for part in PARTS) == found["memory"]["peak_bytes"]
    return found


def highest(found, *parts):
    return [found["memory"][f"highest_{part}_bytes"] for part in parts]


@pytest.mark.parametrize("is_older", [False, True], ids=["made in the profile", "made before it"])
def test_the_parts_of_training(is_older):
    begin = "laptime.record('run.lap', profile=True).__enter__()\n"
    found = measured(
        "import torch\n" + (MODEL + "step(2)\n" + begin if is_older else begin + MODEL) + "step(64); step(64); step(64)"
    )
    at_peak = [found["memory"][f"{part}_bytes"] for part in PARTS[:3]]
    assert at_peak == pytest.approx([WEIGHTS, WEIGHTS, 2 * WEIGHTS], rel=0.05)
    assert found["memory"]["kv_cache_bytes"] == 0


def test_activations_are_on_their_layers():
    found = measured(MODEL + "with laptime.record('run.lap', profile=True):\n    step(2048); step(2048)")
    # At their highest, Tanh has its input and its output. The first layer's output was freed after the ReLU.
    layers = {layer["name"]: layer["activation_bytes"] / MIB for layer in found["layers"]}
    assert layers == pytest.approx({"": 48, "0": 0, "1": 16, "2": 16, "3": 16, "4": 0}, abs=0.8)
    # The batch is saved for the backward pass too.
    assert highest(found, "activations") == pytest.approx([56 * MIB], rel=0.05)


def test_a_module_that_no_model_holds_counts_as_each_layer_that_calls_it():
    found = measured("""
        import torch
        from torch import nn
        shared = nn.Tanh()
        class Block(nn.Module):
            def forward(self, x):
                return shared(x)
        model = nn.Sequential(Block(), Block(), Block())
        with laptime.record("run.lap", profile=True):
            model(torch.ones(1 << 20, requires_grad=True)).sum().backward()
    """)
    layers = {layer["name"]: layer["activation_bytes"] / MIB for layer in found["layers"]}
    assert layers == pytest.approx({"": 12, "0": 4, "1": 4, "2": 4}, abs=0.3)


def test_models_that_come_and_go_are_not_summed():
    found = measured("""
        import torch
        with laptime.record("run.lap", profile=True), torch.no_grad():
            for _ in range(6):
                model = torch.nn.Sequential(*(torch.nn.Linear(128, 128, bias=False) for _ in range(160)))
                model(torch.ones(1, 128))
                del model
    """)
    assert highest(found, "parameters") == pytest.approx([10 * MIB], rel=0.05)


def generation_of(tokens):
    return measured(f"""
        import torch, transformers
        config = transformers.GPT2Config(n_layer=4, n_embd=256, n_head=4, vocab_size=100, eos_token_id=None)
        model = transformers.GPT2LMHeadModel(config).eval()
        prompt = torch.ones(32, 40, dtype=torch.long)
        with laptime.record("run.lap", profile=True):
            model.generate(prompt, attention_mask=prompt, max_new_tokens={tokens}, pad_token_id=0)
    """)


def test_the_kv_cache_of_generation():
    found = generation_of(25)
    one_tensor = 32 * 64 * 256 * 4
    # While one of the eight is replaced, it is there twice.
    assert highest(found, "kv_cache") == pytest.approx([9 * one_tensor], rel=0.05)
    assert highest(found, "gradients", "optimizer") == [0, 0]


def test_a_profile_leaves_no_holes_between_the_growing_tensors_of_generation():
    found = generation_of(120)
    # It takes about 85 MiB without a profile, and ten times that if laptime's blocks lie between the program's.
    assert sum(line["peak_bytes"] or 0 for line in found["lines"] if line["file"] != "(before the profile)") < 300 * MIB


def test_a_kv_cache_that_is_written_by_hand():
    found = measured("""
        import torch
        from torch import nn
        class Attention(nn.Linear):
            def forward(self, x, past):
                return torch.cat([past, super().forward(x)])
        layer, past = Attention(256, 256), torch.ones(0, 256)
        with laptime.record("run.lap", profile=True), torch.no_grad():
            for _ in range(20):
                past = layer(torch.ones(1024, 256), past)
    """)
    assert highest(found, "kv_cache") == pytest.approx([39 * MIB], rel=0.05)


def test_a_gpu_s_tensors_are_on_their_lines(machine):  # noqa: F811
    machine()
    found = measured("""
        import torch, fake_gpu
        gpu = fake_gpu.FakeGpu()
        allocate = gpu.driver.fake_torch_allocate
        allocate(0, 100 << 20)
        with laptime.record("run.lap", profile=True):
            kept = allocate(0, 300 << 20)
            for _ in range(4):
                brief = allocate(0, 500 << 20); allocate(0, -500 << 20)
            late = allocate(0, 50 << 20)
    """)
    keys = ("gpu_peak_bytes", "gpu_retained_bytes", "gpu_allocated_bytes")
    lines = {
        (line["code"] or line["file"]).split()[0]: [line[key] and line[key] / MIB for key in keys]
        for line in found["lines"]
    }
    assert [lines[name] for name in ("kept", "brief", "late")] == [[300, 300, 300], [500, 0, 2000], [0, 50, 50]]
    assert (lines["(before"][0], found["memory"]["gpu_peak_bytes"] / MIB) == (101, 901)
