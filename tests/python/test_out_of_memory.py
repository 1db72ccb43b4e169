"""What stands under PyTorch's out-of-memory errors: for real on the CPU, and with a fake of CUDA's statistics."""

import json
import re
import subprocess
import sys

import pytest
from support import ROOT, Kernel


def tries(*cases):
    command = [sys.executable, ROOT / "tests/python/programs/short_of_memory.py", *cases]
    rows = [json.loads(line) for line in subprocess.check_output(command, text=True).splitlines()]
    assert len(rows) == len(cases)
    return rows


def test_the_batch_that_is_named_runs_and_three_times_as_much_does_not():
    for row in tries("cnn:train:400", "gpt2:train:100"):
        assert (row["runs"], row["named_runs"], row["failing_multiple"] in (2, 3)) == (False, True, True), row


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "cases",
    [
        "cnn:train:2000 cnn:train:200 gpt2:train:2000 gpt2:train:22",  # in the first layer, and in the backward pass
        "tutorial:train:1500 bert:train:400 llama:train:100 resnet:train:2000 mlp:train:50000",
        "cnn:eval:2000 llama:generate:2000 llama:checkpoint:400",
    ],
)
def test_so_it_is_with_other_models_and_moments(cases):
    for row in tries(*cases.split()):
        assert (row["runs"], row["named_runs"], row["failing_multiple"] in (2, 3)) == (False, True, True), row


SETUP = """
    import torch
    from small_gpu import MIB, SmallGpu
    from torch import nn
    gpu = SmallGpu(64 * MIB).__enter__()
    def layers(count=6):
        return nn.Sequential(*(nn.Sequential(nn.Linear(512, 512, bias=False), nn.Tanh()) for _ in range(count)))
    def train(model, optimizer, batch):
        model(torch.ones(batch, 512)).sum().backward()
        optimizer.step()
"""


@pytest.fixture(scope="module")
def shared_kernel(tmp_path_factory):
    """Importing PyTorch takes longer than all of a test."""
    folder = tmp_path_factory.mktemp("kernel")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LAPTIME_DIR", str(folder))
        patch.setenv("IPYTHONDIR", str(folder))
        patch.setenv("PYTHONPATH", str(ROOT / "tests/python/programs"))
        kernel = Kernel()
    kernel.run("%load_ext laptime\n%laptime on 1000\n%xmode Minimal")
    assert kernel.run(SETUP) == ""
    kernel.run("given = {*globals(), 'given'}")
    yield kernel
    kernel.close()


@pytest.fixture
def kernel(shared_kernel):
    shared_kernel.run("for _name in [_ for _ in globals().keys() - given if _[0] != '_']: del globals()[_name]")
    shared_kernel.run("%laptime variables --free traceback")
    shared_kernel.run("model = layers(); optimizer = torch.optim.Adam(model.parameters())")
    assert shared_kernel.value("gpu.allocated() / MIB") == 6
    return shared_kernel


def breakdown(kernel, cell):
    """The text, and each row's MiB."""
    text = kernel.displays(cell)[0]["text/plain"]
    rows = re.findall(r"^ *(\S.*?)  +([\d.]+) (B|KiB|MiB)", text, re.M)
    return text, {name: float(size) / {"B": 1 << 20, "KiB": 1024, "MiB": 1}[unit] for name, size, unit in rows}


def named_batch(text):
    return int(re.search(r"the largest that fits is ~([\d,]+)", text)[1].replace(",", ""))


def test_each_part_has_its_known_size_and_nothing_is_changed(kernel):
    kernel.run("train(model, optimizer, 1); spare = torch.ones(2 * MIB); calls = []")
    kernel.run("model.register_forward_pre_hook(lambda *_: calls.append(1)); state = torch.get_rng_state().tolist();")
    text, parts = breakdown(kernel, "train(model, optimizer, 3072)")
    assert text.startswith("Out of memory on cuda:1. A batch of 3,072 is too large")
    assert "of 64.0 MiB were in use when 6.00 MiB more were asked for" in text
    expected = {"parameters": 6, "gradients": 6, "optimizer state": 12, "activations": 30, "KV cache": 0, "other": 8}
    expected |= {f"{layer} (Sequential)": 6 for layer in range(4)} | {"(input)": 6, "spare": 8, "in use": 62}
    assert parts == pytest.approx(expected, abs=0.05)
    assert kernel.value("calls, torch.get_rng_state().tolist() == state, torch.is_grad_enabled()") == ([1], True, True)
    kernel.run("%laptime variables --free traceback")
    assert kernel.value("round(gpu.allocated() / MIB)") == 32
    assert kernel.run(f"train(model, optimizer, {named_batch(text)})") == ""


def test_a_table_that_the_graph_saves_is_no_activation(kernel):
    kernel.run("bank = torch.ones(512, 8192); model[2].forward = lambda x: (x @ bank)[:, :512].tanh()")
    text, parts = breakdown(kernel, "train(model, optimizer, 2048)")
    assert (parts["bank"], parts["activations"]) == (16, 12) and "del bank" not in text
    kernel.run("%laptime variables --free traceback")
    assert kernel.run(f"train(model, optimizer, {named_batch(text)})") == ""


def test_a_data_set_that_the_batch_is_cut_from_has_its_row(kernel):
    kernel.run("data = torch.ones(10_240, 512)")
    assert breakdown(kernel, "model(data[:8192]).sum().backward()")[1]["data"] == 20


def test_a_forward_pass_that_names_no_result_is_still_training(kernel):
    kernel.run("model.forward = lambda x: model[1](torch.cat([model[0](x)] * 4).tanh()[: len(x)])")
    assert "Training takes" in breakdown(kernel, "train(model, optimizer, 4096)")[0]


def test_an_older_traceback_is_named_as_the_cause(kernel):
    kernel.run("def fail():\n  local = torch.ones(12 * MIB); raise KeyError\nfail()")
    text, parts = breakdown(kernel, "train(model, optimizer, 1024)")
    assert parts["an older traceback"] == pytest.approx(48, abs=0.1)
    assert "The batch of 1,024 should fit once the tracebacks are freed" in text
    kernel.run("%laptime variables --free traceback")
    assert kernel.run("train(model, optimizer, 1024)") == ""


@pytest.mark.parametrize(
    "cell",
    [
        "try: train(model, optimizer, 6000)\nexcept RuntimeError as error: raise ValueError('no') from error",
        "try: train(model, optimizer, 6000)\nexcept RuntimeError as error: raise RuntimeError(f'in a: {error}')",
        "try: train(model, optimizer, 6000)\nexcept RuntimeError as error: raise ExceptionGroup('', [error]) from None",
        "%%time\ntrain(model, optimizer, 6000)",
        "%%laptime profile\ntrain(model, optimizer, 6000)",
    ],
)
def test_the_error_may_be_wrapped_or_under_a_magic(kernel, cell):
    text, _ = breakdown(kernel, cell)
    assert 1200 < named_batch(text) < 2200


def test_hooks_and_checkpoints_are_not_unpacked(kernel):
    kernel.run("from torch.utils.checkpoint import checkpoint\ncalls = []")
    text, _ = breakdown(
        kernel,
        "with torch.autograd.graph.saved_tensors_hooks(lambda saved: [saved.detach()], calls.append):\n"
        "  x = torch.ones(5000, 512, requires_grad=True)\n"
        "  model(checkpoint(lambda x: calls.append(1) or x.sin(), x, use_reentrant=False))",
    )
    assert named_batch(text) < 2200
    assert kernel.value("calls") == [1]


@pytest.mark.parametrize(
    ("cell", "verdict"),
    [
        ("torch.ones(20 * MIB)", "can't be estimated: no model was running"),
        (
            "nn.RNN(64, 64)(torch.ones(4096, 32, 64))",
            "can't be estimated: the model has layers that take the time first",
        ),
        ("large = layers(16); train(large, torch.optim.Adam(large.parameters()), 2)", "Not even one sample fits"),
        ("large = layers(16); train(large, torch.optim.Adam(large.parameters()), 4096)", "Not even one sample fits"),
        ("def predict(kept):\n  while True: kept.append(model(torch.ones(256, 512)))\npredict([])", "the graphs of"),
        ("model(torch.ones(1, 8192, 512))", "Not even one sample fits"),
    ],
)
def test_it_says_when_there_is_no_batch_to_name(kernel, cell, verdict):
    assert verdict in breakdown(kernel, cell)[0]


def test_a_pytorch_that_hides_saved_tensors_gets_no_estimate(kernel):
    kernel.run("saved = torch._C._autograd.SavedTensor; data = saved.data; del saved.data")
    text, parts = breakdown(kernel, "train(model, optimizer, 6000)")
    kernel.run("saved.data = data")
    assert "can't be estimated: this version of PyTorch" in text
    assert parts["parameters"] == 6


def test_other_errors_get_nothing(kernel):
    assert kernel.displays("model(torch.ones(1, 9))") == []


def test_a_huge_request_without_any_limit_is_explained(start_kernel):
    kernel = start_kernel()
    kernel.run("%load_ext laptime\nimport torch")
    text, _ = breakdown(kernel, "torch.empty(1 << 58)")
    assert text.startswith("Out of memory on the CPU. The largest batch can't be estimated")
