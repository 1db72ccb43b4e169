"""The steps that plain monitoring gives, in real frameworks and with no change to the program."""

import json
import statistics
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from support import USES_TCP_PORTS, cli, python, report, write_script

pytestmark = pytest.mark.timeout(600)

# Each part sleeps for a known time, and adds up what that really took.
SLOW_PARTS = """
import collections, json, time, torch
from torch import nn
from torch.utils.data import DataLoader

slept = collections.Counter()

def nap(part, seconds):
    began = time.monotonic()
    time.sleep(seconds)
    slept[part] += time.monotonic() - began

class Slow(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        nap("forward", 0.02)
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        nap("backward", 0.04)
        return gradient

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 1))

    def forward(self, x):
        return Slow.apply(self.layers(x))

class Data(torch.utils.data.Dataset):
    def __len__(self):
        return 48

    def __getitem__(self, index):
        nap("data_loading", 0.004)
        return nn.Identity()(torch.ones(4))

class Update(torch.optim.SGD):
    def step(self):
        nap("optimizer", 0.01)
        super().step()

torch.set_num_threads(1)
"""


def monitored(*parts, launcher=(), options=()):
    """Gives the report, and the JSON that the program printed last. The program knows nothing of laptime."""
    Path("job.py").write_text("\n".join(map(textwrap.dedent, parts)))
    done = cli("run", "-o", "run.lap", *options, *launcher, "job.py")
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr or "lightning" in parts[-1], done.stderr
    lines = done.stdout.splitlines()
    return report(), json.loads(lines[-1]) if lines else None


def kinds(result):
    letters = {"train": "T", "eval": "e", "prefill": "P", "decode": "d"}
    return "".join(letters[step["kind"]] * step["count"] for step in result["steps"])


def test_a_plain_loop_has_its_phases_its_validation_and_its_checkpoints():
    result, slept = monitored(
        SLOW_PARTS,
        """
        class Large:
            def __reduce__(self):
                nap("checkpoint", 0.3)
                return dict, ()

        net = Net()
        optimizer = Update(net.parameters(), lr=0.1)
        for epoch in range(2):
            net.train()
            for batch in DataLoader(Data(), batch_size=8):
                optimizer.zero_grad()
                net(batch).sum().backward()
                optimizer.step()
                time.sleep(0.01)
            torch.save(Large(), "checkpoint.pt")
            net.eval()
            with torch.no_grad():
                for batch in DataLoader(Data(), batch_size=20):
                    net(batch)
        print(json.dumps(slept))
        """,
    )
    assert (kinds(result), result["profile"]) == ("TTTTTTeee" * 2, None)
    assert [step["samples"] for step in result["steps"]] == ([8] * 6 + [20, 20, 8]) * 2
    wall_s = sum(step["wall_s"] for step in result["steps"])
    for part, seconds in slept.items():
        assert sum(step[f"{part}_s"] for step in result["steps"]) == pytest.approx(seconds, abs=0.1 * wall_s), part
        assert sum(step[f"{part}_s"] for step in result["steps"]) >= seconds, part
    assert all(step["other_s"] >= 0.01 for step in result["steps"][1:6])
    steady = [step for step in result["steps"] if step["kind"] == "train" and step["steady"]]
    seconds = sum(step["wall_s"] - step["checkpoint_s"] for step in steady)
    assert result["throughput"]["samples_per_s"] == pytest.approx(8 * len(steady) / seconds)
    assert (result["throughput"]["tokens_per_s"], result["throughput"]["mfu"]) == (None, None)
    assert "samples a second" in cli("report", "run.lap").stdout


LOOPS = {
    "accumulation": (
        """
        for number, batch in enumerate(DataLoader(torch.ones(36, 4), batch_size=4)):
            net(batch).sum().backward()
            if number % 3 == 2:
                optimizer.step()
        """,
        "TTT",
        12,
    ),
    "a teacher and no loader": (
        """
        teacher = nn.Linear(4, 1).eval()
        for _ in range(3):
            with torch.no_grad():
                target = teacher(x)
            nn.MSELoss()(net(x), target).backward()
            optimizer.step()
        """,
        "TTT",
        5,
    ),
    "validation on one tensor": (
        """
        for _ in range(3):
            net.train()(x).sum().backward()
            optimizer.step()
            with torch.no_grad():
                net.eval()(x)
        """,
        "TeTeTe",
        5,
    ),
    "a closure": (
        """
        def closure():
            loss = net(x).sum()
            loss.backward()
            return loss
        for _ in range(3):
            optimizer.step(closure)
        """,
        "TTT",
        5,
    ),
    "workers with transforms": (
        """
        class Augmented(torch.utils.data.TensorDataset):
            def __getitem__(self, index):
                return net(super().__getitem__(index)[0][None]).detach().expand(1, 4)[0]
        for batch in DataLoader(Augmented(torch.ones(6, 4)), batch_size=2, num_workers=2):
            net(batch).sum().backward()
            optimizer.step()
        """,
        "TTT",
        2,
    ),
    "a GAN": (
        """
        generator = nn.Linear(4, 4)
        second = torch.optim.SGD(generator.parameters(), lr=0.1)
        for batch in DataLoader(torch.ones(15, 4), batch_size=5):
            net(batch).sum().backward()
            net(generator(x).detach()).sum().backward()
            optimizer.step()
            net(generator(x)).sum().backward()
            second.step()
        """,
        "TTT",
        5,
    ),
    "updates by hand beside an optimizer": ("for _ in range(4):\n    net(x).sum().backward()", "TTTT", 5),
    "inference with gradients": ("for _ in range(4):\n    net(x)", "eeee", 5),
    "one thread after another": (
        """
        def train():
            for _ in range(2):
                net(x).sum().backward()
                optimizer.step()
        thread = threading.Thread(target=train)
        thread.start(), thread.join(), time.sleep(0.2)
        train()
        """,
        "TTTT",
        5,
    ),
    "inference": ("with torch.inference_mode():\n    for _ in range(4):\n        net(x)", "eeee", 5),
    "inference after a loader": (
        "with torch.no_grad():\n    for batch in DataLoader(x, 5):\n        net(batch)\n    net(x), net(x)",
        "eee",
        5,
    ),
    "after a trace by torch.fx": (
        "torch.fx.symbolic_trace(net)\n"
        "for batch in DataLoader(x, 5):\n    net(batch).sum().backward()\n    optimizer.step()",
        "T",
        5,
    ),
}


def test_each_way_to_write_a_loop_has_its_steps():
    """In one process, since PyTorch takes long to import."""
    code = "import threading, torch\nfrom torch import nn\nfrom torch.utils.data import DataLoader\n"
    code += "net, x = nn.Sequential(nn.Linear(4, 1)), torch.ones(5, 4)\n"
    code += "with laptime.record('by hand.lap'):\n    for _ in range(3):\n        net(x).sum().backward()\n"
    code += "optimizer = torch.optim.SGD(net.parameters(), lr=0.1)\n"
    for name, (loop, _, _) in LOOPS.items():
        code += f"with laptime.record('{name}.lap'):\n{textwrap.indent(textwrap.dedent(loop), '    ')}\n"
    subprocess.run([sys.executable, write_script(code)], check=True)
    for name, (_, expected, samples) in (LOOPS | {"by hand": ("", "TTT", 5)}).items():
        result = report(f"{name}.lap")
        assert (kinds(result), {step["samples"] for step in result["steps"]}) == (expected, {samples}), name
        assert all(step["forward_s"] > 0 for step in result["steps"]), name


def test_the_rate_is_the_loops_whatever_else_it_does():
    done = python("""
        import torch
        net, x = torch.nn.Linear(4, 1), torch.ones(5, 4)
        optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
        def act():
            with torch.no_grad():
                for _ in range(3):
                    net.eval()(x), time.sleep(0.03)
        for name, count, more in [("slow data", 4, lambda: time.sleep(1.1)), ("acting", 15, act)]:
            with laptime.record(f"{name}.lap"):
                began = time.monotonic()
                for _ in range(count):
                    more()
                    net.train()(x).sum().backward()
                    optimizer.step()
                answer([name, count / (time.monotonic() - began)])
    """)
    rates = dict(map(json.loads, done.stdout.splitlines()))
    found = {name: report(f"{name}.lap")["throughput"]["steps_per_s"] for name in ("slow data", "acting")}
    assert found == pytest.approx(rates, rel=0.35)


def test_a_mocked_framework_and_imports_in_threads_are_left_alone():
    mocked = "from unittest.mock import MagicMock\nsys.modules['torch'] = MagicMock()\nwith laptime.record(): pass"
    assert python(mocked).returncode == 0
    Path("keras.py").touch()
    # The thread is inside the import of a module that laptime needs, and goes on to import another.
    Path("selectors.py").write_text("import time; time.sleep(1); import colorsys\nEVENT_READ, EVENT_WRITE = 1, 2")
    Path("job.py").write_text(
        "import threading, time\nthreading.Thread(target=__import__, args=['selectors']).start()\n"
        "time.sleep(0.3)\nimport keras"
    )
    assert cli("run", "-o", "run.lap", "--track", "tensorboard", "job.py", timeout=90).returncode == 0


def test_the_program_can_tell_no_difference():
    """It prints what compilers, pickles and tracebacks see."""
    code = """
        import io, json, pickle, traceback, torch
        from torch import nn

        graphs = []
        def backend(graph, inputs):
            graphs.append(len(graph.graph.nodes))
            return graph.forward

        net = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 1))
        optimizer = torch.optim.Adam(net.parameters())
        whole = torch.compile(net, backend=backend, fullgraph=True)
        update = torch.compile(optimizer.step, backend=backend)
        for _ in range(5):
            whole(torch.ones(3, 4)).sum().backward()
            update()

        @torch.compile(backend=backend)
        def step(x):
            net(x).sum().backward()
            optimizer.step()
        for _ in range(5):
            step(torch.ones(3, 4))

        @torch.compile(backend=backend)
        def defines(x):
            return type("Made", (nn.Identity,), {})()(x) + 1
        defines(torch.ones(1))
        breaks = sum(torch._dynamo.utils.counters["graph_break"].values())
        try:
            net(torch.ones(7))
        except RuntimeError as error:
            frames = [frame.name for frame in traceback.extract_tb(error.__traceback__)]
        exported = torch.export.export(net, (torch.ones(3, 4),))
        print(json.dumps([graphs, breaks, frames, b"laptime" in pickle.dumps(net), len(exported.graph.nodes)]))
    """
    result, seen = monitored(code)
    assert seen == json.loads(subprocess.check_output([sys.executable, "job.py"]))
    assert kinds(result).count("T") == 10
    assert [step["samples"] for step in result["steps"][:5]] == [3] * 5


TINY_GPT = """
import json, os
os.environ["HF_HUB_OFFLINE"] = "1"
import torch, transformers

transformers.logging.set_verbosity_error()
torch.set_num_threads(1)
config = transformers.GPT2Config(
    vocab_size=500, n_positions=64, n_embd=64, n_layer=2, n_head=2, eos_token_id=None, bos_token_id=None)
model = transformers.GPT2LMHeadModel(config)
"""


def test_hugging_faces_trainer_and_generate():
    result, _ = monitored(
        TINY_GPT,
        """
        rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(500, (32, 16))]
        arguments = transformers.TrainingArguments(
            "out", per_device_train_batch_size=4, gradient_accumulation_steps=2, num_train_epochs=2,
            eval_strategy="epoch", per_device_eval_batch_size=8, save_strategy="epoch", report_to=[],
            disable_tqdm=True, dataloader_pin_memory=False)
        transformers.Trainer(model, arguments, train_dataset=rows, eval_dataset=rows[:16]).train()
        for length in (7, 12):
            ids = torch.ones(3, length, dtype=torch.long)
            model.eval().generate(ids, max_new_tokens=5, do_sample=False, pad_token_id=0)
        for ids in torch.utils.data.DataLoader(torch.ones(2, 4, dtype=torch.long), batch_size=2):
            with torch.no_grad():
                model(ids)
            model.generate(ids, max_new_tokens=2, do_sample=False, pad_token_id=0)
        print(0)
        """,
    )
    assert kinds(result) == "TTTTee" * 2 + "Pdddd" * 2 + "ePd"
    assert [(step["samples"], step["tokens"]) for step in result["steps"][:6]] == [(8, 128)] * 6
    assert [step["tokens"] for step in result["steps"][12:]] == [21, 3, 3, 3, 3, 36, 3, 3, 3, 3, 8, 8, 2]
    assert all(step["forward_s"] > 0 for step in result["steps"])
    assert sum(step["checkpoint_s"] > 0 for step in result["steps"]) >= 2
    assert result["throughput"]["tokens_per_s"] == pytest.approx(16 * result["throughput"]["samples_per_s"])


def test_mfu_rests_on_the_flops_that_pytorch_counts():
    ceilings = {"peak_flops": {"fp32": 1e11, "bf16": 1e12}, "bandwidth_bytes_per_s": {"memory": 1e10}}
    Path("machine.json").write_text(json.dumps({"format": "laptime-bench", "kind": "machine", "points": []} | ceilings))
    _, flops = monitored(
        TINY_GPT,
        """
        from torch.utils.flop_counter import FlopCounterMode
        model.set_attn_implementation("eager")
        optimizer, ids = torch.optim.SGD(model.parameters(), lr=0.1), torch.randint(500, (4, 48))
        for _ in range(5):
            with FlopCounterMode(display=False) as counter:
                model(ids, labels=ids).loss.backward()
            optimizer.step()
        print(counter.get_total_flops())
        """,
    )
    throughput = json.loads(cli("report", "run.lap", "--json", "--machine", "machine.json").stdout)["throughput"]
    assert throughput["mfu"] == pytest.approx(flops * throughput["steps_per_s"] / 1e11, rel=0.01)


def test_lightning():
    result, _ = monitored(
        SLOW_PARTS,
        """
        import lightning

        class Task(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.net = Net()

            def training_step(self, batch, index):
                return self.net(batch).sum()

            def validation_step(self, batch, index):
                self.log("loss", self.net(batch).sum())

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), lr=0.1)

        trainer = lightning.Trainer(max_epochs=2, accumulate_grad_batches=2, logger=False, enable_progress_bar=False)
        trainer.fit(Task(), DataLoader(Data(), batch_size=8), DataLoader(Data(), batch_size=24))
        print(0)
        """,
    )
    assert kinds(result) == "ee" + "TTTee" * 2
    for step in result["steps"]:
        if step["kind"] == "train":
            assert (step["samples"], step["forward_s"] >= 0.04, step["backward_s"] >= 0.08) == (16, True, True)
    assert statistics.median(step["optimizer_s"] for step in result["steps"] if step["kind"] == "train") < 0.04
    assert any(step["checkpoint_s"] > 0 for step in result["steps"])


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["tensorflow", "jax", "torch"])
def test_keras(backend, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", backend)
    Path("job.py").write_text(
        "import keras, numpy as np\n"
        "model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])\n"
        "model.compile('sgd', 'mse')\n"
        "x = np.ones((20, 4), 'float32')\n"
        "model.fit(x, x[:, 0], batch_size=8, epochs=2, validation_data=(x[:9], x[:9, 0]), verbose=0,\n"
        "          callbacks=[keras.callbacks.ModelCheckpoint('model.keras')])\n"
    )
    assert cli("run", "-o", "run.lap", "job.py").returncode == 0
    result = report()
    assert kinds(result).removeprefix("e") == "TTTee" * 2
    assert [step["samples"] for step in result["steps"][-5:]] == [8, 8, 4, 8, 1]
    assert (result["steps"][-3]["backward_s"] is not None) == (backend == "torch")
    assert result["steps"][-1]["checkpoint_s"] > 0


@USES_TCP_PORTS
def test_each_rank_has_its_steps_and_their_samples_add_up(hosts):
    Path("job.py").write_text(
        SLOW_PARTS
        + "torch.distributed.init_process_group('gloo')\n"
        + "net = nn.parallel.DistributedDataParallel(Net())\n"
        + "optimizer = torch.optim.SGD(net.parameters(), lr=0.1)\n"
        + "for _ in range(20):\n    net(torch.ones(8, 4)).sum().backward()\n    optimizer.step()\n"
        # Gloo's thread takes the GIL to free its last work, and aborts the process if Python is ending by then.
        + "time.sleep(1)\n"
    )
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    done = cli("run", "-o", "run.lap", *torchrun, "--nproc-per-node=2", "job.py", launcher=hosts[0].launcher)
    assert done.returncode == 0, done.stderr
    result = report()
    assert [step["rank"] for step in result["steps"]] == [0] * 20 + [1] * 20
    assert result["throughput"]["samples_per_s"] == pytest.approx(16 * result["throughput"]["steps_per_s"], rel=0.15)


@USES_TCP_PORTS
def test_no_step_holds_the_wait_between_two_cells(start_kernel):
    kernel = start_kernel()
    kernel.run("import torch, time\nnet = torch.nn.Linear(4, 1)\noptimizer = torch.optim.SGD(net.parameters(), lr=0.1)")
    kernel.run("%load_ext laptime")
    loop = "for _ in range(3):\n    net(torch.ones(2, 4)).sum().backward()\n    optimizer.step()"
    for cell in (loop, "time.sleep(0.8)", loop, f"%%laptime profile\n{loop}"):
        kernel.run(cell, timeout=120)
    steps = kernel.report()["steps"]
    assert [(step["samples"], step["wall_s"] < 0.7) for step in steps[1:]] == [(2, True)] * 8
    assert [step["communication_s"] for step in steps] == [None] * 6 + [0] * 3


def test_a_program_without_a_framework_never_loads_laptime():
    _, loaded = monitored("import json, sys\nprint(json.dumps('laptime' in sys.modules))")
    assert loaded is False
