"""Live profiles of real PyTorch."""

import collections
import gzip
import json
import os
import textwrap
from pathlib import Path

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import TrackEvent
from perfetto_packets import packets_in
from support import FAKES, ROOT, cli, python, record, report, wait_for
from test_framework_traces import by_name
from test_profile import line_with
from test_trace_files import slices_of


def run(code, stderr=""):
    result = python(
        "from models import *\nprofile = laptime.record('run.lap', profile=True, profile_rate=499)\n"
        + textwrap.dedent(code)
    )
    assert result.returncode == 0, result.stderr
    said = "".join(line for line in result.stderr.splitlines() if line.startswith("laptime:"))
    assert (stderr in said) if stderr else not said
    return report(), json.loads(result.stdout or "null")


def test_operators_and_layers_equal_pytorchs_own():
    result, theirs = run("""
        from torch.utils.flop_counter import FlopCounterMode
        model = Net()
        train(model, 1)
        with torch.profiler.profile(record_shapes=True) as other, profile:
            train(model, 20)
        with FlopCounterMode(display=False) as counter:
            model.stem(torch.ones(16, 3, 32, 32))
        rows = [row for row in other.key_averages() if not row.is_user_annotation]
        answer({
            "calls": {row.key: row.count for row in rows},
            "total_s": {row.key: row.cpu_time_total / 1e6 for row in rows},
            "flops": counter.get_total_flops() * 20,
            "modules": {name: type(module).__name__ for name, module in model.named_modules()},
        })
    """)
    operators, layers = by_name(result["operators"]), by_name(result["layers"])
    assert {name: one["calls"] for name, one in operators.items()} == theirs["calls"]
    for name in ("aten::convolution", "aten::convolution_backward"):
        assert operators[name]["total_s"] == pytest.approx(theirs["total_s"][name], rel=0.1)
    assert operators["aten::convolution"]["flops"] == theirs["flops"]
    assert "float[10];float[16,32];float[32,10]" in [shape["inputs"] for shape in operators["aten::addmm"]["shapes"]]
    assert operators["aten::_scaled_dot_product_flash_attention_for_cpu"]["flops"] == 20 * 4 * 16 * 225 * 225 * 32

    assert {name: layer["type"] for name, layer in layers.items()}.items() <= theirs["modules"].items()
    for name in ("", "stem", "stem.0", "stem.2", "blocks.0.self_attn", "blocks.0.linear1", "head"):
        assert (layers[name]["model"], layers[name]["forward_s"] > 0, layers[name]["backward_s"] > 0) == (
            "Net",
            True,
            True,
        )
    assert len(result["steps"]) == 20
    assert all(
        min(step[f"{phase}_s"] for phase in ("data_loading", "forward", "backward", "optimizer")) > 0
        for step in result["steps"]
    )


SMALL = """
    model = nn.Sequential(*(layer for _ in range(8) for layer in (nn.Linear(6, 6), nn.Tanh())))
    torch.set_num_threads(1)
    train(model, 1, (4, 6))
"""


def sql(path, query):
    return json.loads(cli("sql", path, query, "--json").stdout)


def test_a_long_run_of_small_operators_is_folded_and_keeps_every_count():
    result, theirs = run(
        SMALL
        + """
    def counted(steps):
        with torch.profiler.profile() as other:
            train(model, steps, (4, 6))
        return {row.key: row.count for row in other.key_averages() if not row.is_user_annotation}
    one, two = counted(1), counted(2)
    with laptime.record("short.lap", profile=True):
        train(model, 20, (4, 6))
    with profile:
        train(model, 600, (4, 6))
    answer({name: calls + 599 * (two[name] - calls) for name, calls in one.items()})
    """
    )
    short, operators = report("short.lap"), by_name(result["operators"])
    assert {name: one["calls"] for name, one in operators.items()} == theirs
    assert operators["aten::addmm"]["flops"] == 600 * 8 * 2 * 4 * 6 * 6
    assert not any(one["estimated"] for one in short["operators"])
    assert operators["aten::addmm"]["estimated"] == ["self_s", "total_s"]
    assert (operators["aten::linear"]["estimated"], operators["aten::tanh"]["estimated"]) == (["self_s"], [])
    assert [step["kind"] for step in result["steps"]][3:] == ["train"] * 597

    # Each operator of a late step has the shapes, the layer and the phase that it has in a profile without folds.
    calls = """
        select name, inputs, layer, phase, depth, count(*) from slices
        where kind = 'operator' and phase != 'data_loading' and step = 'step#{}' group by all order by all
    """
    whole, folded = sql("short.lap", calls.format(10)), sql("run.lap", calls.format(590))
    assert folded == whole and {"aten::mm", "backward", "14"} <= {value for row in folded for value in row.values()}
    marks = "select count(*) as count from slices where name like '%estimated times'"
    assert (sql("short.lap", marks), sql("run.lap", marks)) == ([{"count": 0}], [{"count": 1}])
    assert "All calls are counted" in cli("report", "run.lap").stdout
    assert cli("export", "run.lap", "--to", "perfetto", "-o", "out").returncode == 0
    exported = Path("out").read_bytes()
    assert b"may have estimated times" in (gzip.decompress(exported) if exported[:2] == b"\x1f\x8b" else exported)


def test_among_folded_operators_a_slow_call_is_timed_and_a_kill_loses_none():
    result = python(
        "from models import *\nimport os\n"
        + textwrap.dedent(SMALL)
        + textwrap.dedent("""
            from torch.utils.checkpoint import checkpoint
            x = torch.ones(4, 6, requires_grad=True)
            with laptime.record("run.lap", profile=True):
                for step in range(400):
                    y = checkpoint(model, x, use_reentrant=False)
                    y.register_hook(lambda _: time.sleep(0.05) if step == 390 else None)
                    y.sum().backward()
                torch.ones(2).softmax(0)
                os.kill(os.getpid(), 9)
        """)
    )
    assert result.returncode == -9, result.stderr
    wait_for(lambda: "aten::softmax" in by_name(report()["operators"]))
    operators = by_name(report()["operators"])
    assert operators["aten::addmm"]["calls"] == 2 * 400 * 8 and operators["aten::mm"]["estimated"]
    assert operators["aten::_softmax"]["calls"] == 1
    assert sql("run.lap", "select max(self_s) as s from slices where name like '%: TanhBackward0'")[0]["s"] >= 0.05
    # The layers that are run again inside the backward pass are told apart too.
    by_layer = "select count(*) as calls from slices where name = 'aten::addmm' group by layer"
    assert sql("run.lap", by_layer) == [{"calls": 800}] * 8


def test_validation_and_a_prediction_are_the_same_with_folds():
    result, _ = run(
        SMALL
        + """
    def epoch(steps):
        train(model, steps, (4, 6))
        with torch.no_grad():
            for batch in torch.utils.data.DataLoader(torch.ones(7, 4, 6), batch_size=None):
                model(batch)
    with laptime.record("short.lap", profile=True):
        epoch(20)
    with profile:
        epoch(300), epoch(300)
    """
    )
    assert by_name(result["operators"])["aten::mm"]["estimated"]
    kinds = collections.Counter(step["kind"] for step in result["steps"])
    assert (kinds["train"] + kinds["warm-up"], kinds["eval"]) == (600, 14)
    whole, folded = (
        json.loads(cli("predict", "run", path, "--gpu", "h100-sxm", "--json").stdout)["step"]["gpu_time_s"]
        for path in ("short.lap", "run.lap")
    )
    assert folded == pytest.approx(whole, rel=0.01)


def test_an_operator_with_more_calls_inside_than_a_pattern_holds():
    result, _ = run("""
        tensors = [torch.ones(1) for _ in range(150)]
        with profile:
            for _ in range(300):
                torch._foreach_mul_(tensors, 1.0)
    """)
    operators = by_name(result["operators"])
    assert (operators["aten::_foreach_mul_"]["calls"], operators["aten::mul_"]["calls"]) == (300, 300 * 150)
    inside = "select distinct depth from slices where name = 'aten::mul_'"
    assert sql("run.lap", inside) == [{"depth": 1}]


def test_tensor_lists_and_a_recurrent_layers_sizes_are_recorded_without_each_steps_scalars():
    result, _ = run("""
        few, many = [torch.ones(2, 3), torch.ones(5)], [torch.ones(10) for _ in range(9)]
        with profile:
            for step in range(1, 4):
                torch._foreach_mul_(few, step), torch._foreach_div_(many, [step] * 9), torch._foreach_add_(few, few)
                nn.LSTM(6, 17)(torch.ones(4, 2, 6))
    """)
    inputs = {one["name"]: [shape["inputs"] for shape in one["shapes"]] for one in result["operators"]}
    assert inputs["aten::_foreach_mul_"] == ["float[[2,3],[5]]"] and inputs["aten::_foreach_div_"] == ["float[[90]]"]
    assert inputs["aten::_foreach_add_"] == ["float[[2,3],[5]];float[[2,3],[5]]"]
    assert os.uname().machine != "x86_64" or ";17;1;True;" in inputs["aten::mkldnn_rnn_layer"][0]


def test_samples_of_all_threads_get_their_operator_layer_and_line():
    result, _ = run("""
        convolution, linear = nn.Conv2d(32, 64, 3), nn.Linear(30, 1500)
        model = nn.ModuleDict({"convolution": convolution, "linear": linear})
        model.forward = lambda x: linear(convolution(x)[:, :8])
        x = torch.ones(16, 32, 32, 32)
        model(x)
        with profile, torch.no_grad():
            start = time.process_time()
            while time.process_time() < start + 2:
                model(x)
    """)
    working = [hotspot for hotspot in result["hotspots"] if not hotspot["spin"]]
    count = lambda test: sum(hotspot["samples"] for hotspot in working if test(hotspot))  # noqa: E731
    everything = count(lambda _: True)
    assert count(lambda one: one["operator"] and one["layer"] and one["symbol"]) > 0.75 * everything
    kernels = collections.Counter()
    for hotspot in working:
        if "conv" in (hotspot["symbol"] or "") and hotspot["library"] == "[JIT]":
            kernels[hotspot["operator"], hotspot["layer"]] += hotspot["samples"]
    assert list(kernels) == [("aten::mkldnn_convolution", "convolution")] or os.uname().machine != "x86_64"
    assert result["profile"]["threads"] >= 2
    assert line_with(result, "lambda x")["self_s"] > 0.8 * result["profile"]["native_s"]


def test_a_layers_known_time_forward_and_backward():
    result, _ = run("""
        model = nn.Sequential(Slow(), nn.Linear(4, 4), nn.Sequential(Slow(), nn.Linear(4, 4)))
        train(model, 1, (2, 4))
        with profile:
            train(model, 8, (2, 4))
    """)
    layers = by_name(result["layers"])
    assert layers["0"]["forward_s"] > 0.2 and layers["2.0"]["forward_s"] > 0.2
    assert layers["0"]["backward_s"] == 0 and 0.8 <= layers["2.0"]["backward_s"] <= layers["2"]["backward_s"]
    assert layers["1"]["forward_s"] + layers["1"]["backward_s"] < layers["2.0"]["backward_s"] / 2


def test_layers_keep_their_names_and_each_thread_its_own():
    result, _ = run("""
        import threading
        class First(nn.Sequential): pass
        class Second(nn.Sequential): pass
        x = torch.ones(2, requires_grad=True)
        def step(model):
            y = model(x)
            both.wait()
            y.sum().backward()
        first, second, both = First(nn.Tanh(), nn.Sigmoid()), Second(nn.Softplus(), nn.ELU()), threading.Barrier(2)
        with profile:
            first[1](x), first[:1](x), first(x), first[1:](x)
            threads = [threading.Thread(target=step, args=[model]) for model in (first, second)]
            [thread.start() for thread in threads], [thread.join() for thread in threads]
    """)
    backward = {(layer["model"].split()[0], layer["name"]) for layer in result["layers"] if layer["backward_s"] > 0}
    assert backward == {(model, name) for model in ("First", "Second") for name in ("", "0", "1")}


def test_run_follows_the_import_and_the_loaders_workers():
    record(
        """
        from models import *
        class Data(torch.utils.data.Dataset):
            def __len__(self): return 12
            def __getitem__(self, index):
                compute(0.05)
                return torch.zeros(4).cos()
        model = nn.Linear(4, 4)
        optimizer = torch.optim.SGD(model.parameters())
        for batch in torch.utils.data.DataLoader(Data(), batch_size=2, num_workers=2):
            model(batch).sum().backward()
            optimizer.step()
        """,
        "--profile",
    )
    result = report()
    assert by_name(result["operators"])["aten::cos"]["calls"] == 12
    assert line_with(result, "compute(0.05)")["total_s"] == pytest.approx(0.6, rel=0.3)
    assert sum(step["data_loading_s"] for step in result["steps"]) > 0.15
    assert (len(result["steps"]), result["lost"]) == (6, {})
    assert not list(Path("/tmp").glob(f"perf-{result['laps'][-1]['pid']}.map"))


def test_odd_tensors_threads_errors_and_short_lived_models_change_nothing():
    result, same = run("""
        import gc, threading, weakref
        def work():
            torch.manual_seed(1)
            encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), 1).eval()
            with torch.inference_mode():
                nested = encoder(torch.rand(2, 3, 8), src_key_padding_mask=torch.tensor([[0, 0, 1], [0, 0, 0]]).bool())
            with torch._subclasses.FakeTensorMode():
                torch.ones(3, 3) @ torch.ones(3, 3)
            try:
                nn.Linear(2, 2)(torch.ones(3))
            except RuntimeError:
                pass
            odd = [torch.eye(3).to_sparse() * 2, torch.ones([1] * 9, dtype=torch.bfloat16).sin()]
            odd += [torch.ones(2, device="meta").exp()]
            return nested.tolist(), torch.rand(1).item(), len(odd)
        def churn():
            for _ in range(700):
                nn.Sequential(nn.Sigmoid())(torch.ones(1))
        expected = work()
        with profile:
            found = work()
            threads = [threading.Thread(target=churn) for _ in range(3)]
            [thread.start() for thread in threads], [thread.join() for thread in threads]
            model = nn.Linear(1, 1)
            model(torch.ones(1))
            reference = weakref.ref(model)
            del model
            freed = reference() is None
        answer([found == expected, freed])
    """)
    operators = by_name(result["operators"])
    assert same == [True, True] and operators["aten::sigmoid"]["calls"] == 2100
    assert operators["aten::sin"]["shapes"][0]["inputs"] == "c10::BFloat16[1,1,1,1,1,1,1,1,1]"
    assert len(result["layers"]) < 70


@pytest.mark.parametrize(
    "backend", ["aot_eager", pytest.param("inductor", marks=[pytest.mark.slow, pytest.mark.timeout(600)])]
)
def test_compile_sees_nothing_of_the_profile(backend):
    result, counts = run(f"""
        from torch._dynamo.utils import counters
        def compiled():
            return torch.compile(nn.Sequential(nn.Linear(8, 8), nn.GELU()), backend={backend!r}, fullgraph=True)
        before = compiled()
        train(before, 1, (4, 8))
        with profile:
            with torch.compiler.set_stance("fail_on_recompile"):
                train(before, 3, (4, 8))
            torch.compiler.reset()
            train(compiled(), 3, (4, 8))
        answer([counters["stats"]["unique_graphs"], len(counters["graph_break"])])
    """)
    assert counts == [2, 0]
    assert by_name(result["operators"])["CompiledFunctionBackward"]["calls"] == 6
    assert any("Under torch.compile" in note["detail"] for note in result["notes"])


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ("torch.__version__ = '3.1.0'", "does not know PyTorch 3.1.0"),
        ("torch.autograd._get_sequence_nr = lambda: 4242", "self-test has failed"),
    ],
)
def test_torch_profiler_stands_in_for_an_unknown_abi(change, why):
    result, _ = run(
        f"""
        model = nn.Sequential(nn.Linear(700, 700))
        train(model, 1, (700, 700))
        {change}
        with profile:
            train(model, 20, (700, 700))
        """,
        stderr=why,
    )
    assert by_name(result["operators"])["aten::addmm"]["flops"] == 20 * 2 * 700**3
    assert by_name(result["layers"])["Sequential_0.Linear_0"]["backward_s"] > 0
    products = [hotspot for hotspot in result["hotspots"] if "gemm" in (hotspot["symbol"] or "")]
    assert {"aten::addmm", "aten::mm"} == {hotspot["operator"] for hotspot in products if hotspot["samples"] > 3}


def test_collectives_are_a_steps_communication():
    result, _ = run("""
        torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
        model = nn.Linear(4, 4)
        optimizer = torch.optim.SGD(model.parameters())
        with profile:
            for _ in range(3):
                model(torch.ones(4)).sum().backward()
                torch.distributed.all_reduce(model.weight.grad)
                optimizer.step()
        torch.distributed.destroy_process_group()
    """)
    assert [step["communication_s"] > 0 for step in result["steps"]] == [True] * 3


def test_perfetto_holds_operators_and_samples():
    run("with profile:\n    train(nn.Sequential(nn.Linear(600, 600), Slow()), 3, (600, 600))")
    assert cli("export", "run.lap", "--to", "perfetto", "-o", "out").returncode == 0
    events = [(packet.timestamp, packet.track_event) for packet in packets_in("out")]
    slices = slices_of(
        (event.track_uuid, time, event.name if event.type == TrackEvent.TYPE_SLICE_BEGIN else None)
        for time, event in events
        if event.type in (TrackEvent.TYPE_SLICE_BEGIN, TrackEvent.TYPE_SLICE_END)
    )
    assert len(slices["aten::linear"]) >= 3 and "Sequential.1" in slices
    asleep = [
        part
        for name, parts in slices.items()
        if name.startswith("Slow.Function.backward (models.py:")
        for part in parts
    ]
    assert sum(end - start for start, end in asleep) > 0.2e9


@pytest.mark.parametrize(("tool", "variable"), [("itt", "INTEL_LIBITTNOTIFY64"), ("nvtx", "NVTX_INJECTION64_PATH")])
def test_laps_and_layers_are_ranges_in_a_vendors_tool(monkeypatch, tool, variable):
    monkeypatch.setenv(variable, str(FAKES / "libvendor_tool.so"))
    monkeypatch.setenv("INTEL_ITTNOTIFY_GROUPS", "all")
    result = python("""
        from models import *
        model = nn.Sequential(nn.Tanh(), nn.Sigmoid())
        with laptime.lap("step"):
            model(torch.ones(1, requires_grad=True)).sum().backward()
    """)
    assert result.returncode == 0, result.stderr
    inside = ["Sequential.0", "Sequential.1", "Sequential.1 backward", "Sequential.0 backward"]
    expected = ["begin step", *(edge for name in inside for edge in (f"begin {name}", "end")), "end"]
    assert result.stderr.splitlines() == [f"{tool} {edge}" for edge in expected]


def test_an_interrupt_during_a_marked_operator_reaches_the_program(monkeypatch):
    monkeypatch.setenv("NVTX_INJECTION64_PATH", str(FAKES / "libvendor_tool.so"))
    result = python("""
        import signal
        from models import *
        model, x = nn.Linear(1500, 1500), torch.ones(1500, 1500)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        model(x), signal.setitimer(signal.ITIMER_REAL, 0.1)
        for _ in range(200): model(x)
    """)
    assert result.stderr.endswith("KeyboardInterrupt\n")


@pytest.mark.parametrize(
    ("name", "layer"),
    [("cnn", "features.0"), ("transformer", "encoder.layers.0.linear1")],
)
@pytest.mark.slow
def test_the_examples(name, layer):
    result = cli("run", "-o", "run.lap", str(ROOT / f"examples/pytorch_{name}.ipynb"))
    assert result.returncode == 0, result.stderr
    assert "GFLOP/s" in result.stdout
    assert by_name(report()["layers"])[layer]["backward_s"] > 0
