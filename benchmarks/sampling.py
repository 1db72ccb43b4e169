"""What a profile finds and costs, beside torch.profiler, py-spy, Scalene and memray."""

import argparse
import contextlib
import ctypes
import itertools
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import laptime
from tables import head, row

SCALENE = "2.4.0"
MODELS = ("MLP", "CNN", "transformer", "small operators")
TOOLS = ("laptime", "with a spare core", "empty callback", "torch.profiler", "py-spy", "Scalene", "memray")
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
ROUNDS, BLOCK_S, SETTLING_S = 12, 0.8, 0.3
SCRIPT = str(Path(__file__).resolve())
EMPTY_CALLBACK = """
#include <ATen/record_function.h>
extern "C" void set_callback(bool is_on) {
  static at::CallbackHandle handle;
  if (!is_on) return at::removeCallback(handle);
  const auto start = [](const at::RecordFunction&) { return std::unique_ptr<at::ObserverContext>(); };
  handle = at::addGlobalCallback(at::RecordFunctionCallback(start).needsInputs(true));
}
"""
_numbers = itertools.count()


def training_step(kind):
    import torch
    from torch import nn

    # Else glibc gives memory back or keeps it by chance, and the page faults move an operator's time by half.
    ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 1 << 30)
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 << 20)
    torch.manual_seed(0)
    if kind == "MLP":
        layers, batch = [nn.Linear(784, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU()], torch.randn(512, 784)
    elif kind == "CNN":
        blocks = [
            (nn.Conv2d(a, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU(), nn.MaxPool2d(2))
            for a, b in ((3, 32), (32, 64))
        ]
        layers, batch = [*itertools.chain(*blocks), nn.Flatten()], torch.randn(64, 3, 32, 32)
    elif kind == "transformer":
        encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(128, 4, 512, batch_first=True), 2)
        layers, batch = [encoder, nn.Flatten()], torch.randn(16, 64, 128)
    else:
        layers, batch = [layer for _ in range(30) for layer in (nn.Linear(16, 16), nn.Tanh())], torch.randn(4, 16)
    model = nn.Sequential(*layers, nn.Linear(nn.Sequential(*layers)(batch).shape[1], 10))
    labels, optimizer = torch.randint(10, (len(batch),)), torch.optim.SGD(model.parameters(), lr=0.001)

    def step():
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(batch), labels).backward()
        optimizer.step()

    return step


def repeat(step, count):
    """Gives the seconds that it took."""
    began = time.perf_counter()
    for _ in range(count):
        step()
    return time.perf_counter() - began


def steps_in(step, seconds):
    repeat(step, 20)
    return round(seconds * 10 / repeat(step, 10))


def ours():
    return laptime.record(f"{os.getpid()}-{next(_numbers)}.lap", profile=True)


def build_empty_callback():
    import torch

    folder = Path(torch.__file__).parent
    flags = [f"-I{folder}/include", f"-L{folder}/lib", "-ltorch_cpu", "-lc10", "-o", "empty.so"]
    subprocess.run(
        ["c++", "-std=c++20", "-O2", "-shared", "-fPIC", "-xc++", "-", *flags],
        input=EMPTY_CALLBACK,
        text=True,
        check=True,
    )


@contextlib.contextmanager
def empty_callback():
    """What PyTorch itself charges for showing each operator with its inputs: the floor of any exact count."""
    set_callback = ctypes.CDLL("./empty.so").set_callback
    set_callback(True)
    yield
    set_callback(False)


def theirs():
    import torch

    return torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True)


@contextlib.contextmanager
def py_spy():
    program = Path(sys.executable).with_name("py-spy")
    command = [program, "record", "--native", "--threads", "-f", "raw", "-o", "spy.txt", "--pid", str(os.getpid())]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as spy:
        spy.stdout.readline()
        time.sleep(2)  # while it reads PyTorch's symbols
        yield
        spy.send_signal(signal.SIGINT)


def scalene():
    from scalene.scalene_profiler import enable_profiling

    return enable_profiling()


def memray():
    from memray import FileDestination, Tracker

    return Tracker(destination=FileDestination("memray.bin", overwrite=True))


def slowdown(tool, kind):
    """Blocks with and without the tool take turns. Gives the median of their ratios, and its 95% interval."""
    if tool == "with a spare core":
        import torch

        torch.set_num_threads(max(len(os.sched_getaffinity(0)) - 1, 1))
    step = training_step(kind)
    is_cheap = tool in TOOLS[:3]
    block_s = BLOCK_S if is_cheap else BLOCK_S / 2
    count = steps_in(step, block_s)
    ratios, first = [], repeat(step, count // 2 * 2)
    for _ in range(ROUNDS if is_cheap else ROUNDS // 4):
        before = repeat(step, count // 2)
        with dict(zip(TOOLS, (ours, ours, empty_callback, theirs, py_spy, scalene, memray), strict=True))[tool]():
            repeat(step, round(count * SETTLING_S / block_s))
            during = repeat(step, count // 2 * 2)
        plain = before + repeat(step, count // 2)
        # The events that torch.profiler frees leave the heap in a state that slows the blocks after it.
        ratios.append(during / (first if tool == "torch.profiler" else plain))
    low, middle, high = statistics.quantiles(ratios)
    return middle - 1, 1.57 * (high - low) / len(ratios) ** 0.5


def slowdown_in_child(tool, kind):
    launcher = ["-m", "scalene", "run", "--off", "--cpu-only"] if tool == "Scalene" else []
    command = [sys.executable, *launcher, SCRIPT, *(["---"] if launcher else []), "--child", tool, kind]
    environment = os.environ | ({"PYTHONPATH": os.path.abspath("peer")} if launcher else {})
    Path("answer.json").unlink(missing_ok=True)
    subprocess.run(command, env=environment, capture_output=True, check=False)
    if not Path("answer.json").exists():
        return "failed"
    return "{:+.1%} ± {:.1%}".format(*json.loads(Path("answer.json").read_text()))


def findings(kind):
    ours()  # before the warm-up, so that oneDNN names its kernels
    step = training_step(kind)
    count = steps_in(step, 1)
    hotspots, own_times, their_times, same_counts = [], [], [], True
    for _ in range(5):
        with ours() as alone:
            repeat(step, 3 * count)
        hotspots += [hotspot for hotspot in laptime.open(alone.path).report["hotspots"] if not hotspot["spin"]]
        # Both at once, since torch.profiler's own allocations can double an operator's page faults.
        with theirs() as profile, ours() as recording:
            repeat(step, count)
        report, averages = laptime.open(recording.path).report, profile.key_averages()
        operators = [one for one in averages if not one.is_user_annotation]
        same_counts &= {one["name"]: one["calls"] for one in report["operators"]} == {
            one.key: one.count for one in operators
        }
        own_times.append({one["name"]: one["self_s"] for one in report["operators"]})
        their_times.append({one.key: one.self_cpu_time_total / 1e6 for one in operators})
    samples = sum(hotspot["samples"] for hotspot in hotspots)
    shares = [
        sum(one["samples"] for one in hotspots if one[key] is not None) / samples
        for key in ("operator", "layer", "symbol")
    ]
    top = sorted(their_times[0], key=their_times[0].get)[-3:]
    pairs = list(zip(own_times, their_times, strict=True))
    apart = max(abs(statistics.median(own[name] / other[name] for own, other in pairs) - 1) for name in top)
    row(kind, *(f"{share:.1%}" for share in shares), "equal" if same_counts else "differ", f"{apart:.1%}")


def whole_overhead():
    step = training_step("small operators")
    count = steps_in(step, 0.2)

    def with_ours():
        with ours() as recording:
            repeat(step, count)
        return laptime.open(recording.path).operators

    def with_theirs():
        with theirs() as profile:
            repeat(step, count)
        return profile.key_averages(group_by_input_shape=True).table()

    calls = int(with_ours().calls.sum())
    rounds = [(repeat(step, count), repeat(with_ours, 1), repeat(with_theirs, 1)) for _ in range(2)]
    plain, own, other = map(min, zip(*rounds, strict=True))
    what = f"{calls:,} small operators in {plain:.2f} s"
    row(what, f"{own - plain:.2f} s", f"{other - plain:.1f} s", f"1/{(other - plain) / (own - plain):.0f}", "1/5")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--without-peers", action="store_true", help="leave py-spy, Scalene and memray out")
    options = parser.parse_args()
    if options.child:
        Path("answer.json").write_text(json.dumps(slowdown(*options.child)))
        return
    tools = TOOLS[:4] if options.without_peers else TOOLS
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        head("Of the samples outside spin", "With operator", "With layer", "With symbol", "Counts", "Times apart")
        row("Target", "95%", "90%", "90%", "equal", "10%")
        for kind in MODELS[:3]:
            findings(kind)
        head("Added from start to table", "laptime", "torch.profiler", "Ratio", "Target")
        whole_overhead()
        print()
        if "Scalene" in tools:
            subprocess.run(
                [sys.executable, "-m", "pip", "install", "-qqq", "--target", "peer", f"scalene=={SCALENE}"], check=True
            )
        build_empty_callback()
        head("A training step is slower by", *tools)
        for kind in MODELS:
            row(kind, *(slowdown_in_child(tool, kind) for tool in tools))


if __name__ == "__main__":
    main()
