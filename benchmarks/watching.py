"""What plain monitoring's stacks and steps cost and find, beside py-spy and TraceML."""

import argparse
import contextlib
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import laptime
from monitoring import LAPTIME, compared, cpu_of, helper, monitor_of, new_path, running
from sampling import repeat, steps_in, training_step
from tables import beside_peer, head, row

TRACEML = "0.5.0"
SCRIPT = str(Path(__file__).resolve())
ROUNDS = 200
# TraceML listens on a port, so it gets a network of its own.
OFFLINE = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
DEEP = """
import os, select, sys
def down(depth):
    if depth:
        return down(depth - 1)
    print(os.getpid(), flush=True)
    while not select.select([sys.stdin], [], [], 0)[0]:
        for number in range(500_000):
            number * number
down(28)
"""
CROWD = """
import os, subprocess, sys
code = "import sys, threading; [threading.Timer(999, int).start() for _ in range(3)]; print(flush=True); input()"
pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
children = [subprocess.Popen([sys.executable, "-c", code], **pipes) for _ in range(31)]
for child in children: child.stdout.readline()
print(os.getpid(), flush=True); sys.stdin.read()
for child in children: child.kill()
"""
CELL = """
import json, sys, time, laptime, numpy as np, pandas as pd
table = pd.DataFrame(np.random.randint(1000, size=(400_000, 3)), columns=list("abc"))
with laptime.record(sys.argv[1]), laptime.record(sys.argv[2], profile=True):
    end = time.monotonic() + 10
    while time.monotonic() < end:
        table.sort_values(["a", "b"])
        table.groupby("a").c.median()
        sum(number * number for number in range(600_000))
        json.dumps(table.c.tolist())
        time.sleep(0.03)
"""
PHASES = ("data_loading", "forward", "backward", "optimizer", "other")


def stack_threads_clock(monitor):
    (task,) = (one for one in Path(f"/proc/{monitor}/task").iterdir() if (one / "comm").read_text() == "stacks\n")
    return int((task / "schedstat").read_text().split()[0]) / 1e9


def monitor_cost(marks, stacks="1"):
    """At each of these seconds, the CPU time of the monitor and of its thread for stacks; and that thread's samples."""
    path, readings = new_path(), []
    Path("deep.py").write_text(DEEP)
    with running([LAPTIME, "run", "-o", path, "deep.py"], env=os.environ | {"LAPTIME_STACKS": stacks}):
        monitor, began = int(monitor_of(path).stem.rpartition("-")[2]), time.monotonic()
        for mark in marks:
            time.sleep(began + mark - time.monotonic())
            readings.append((cpu_of(monitor), stack_threads_clock(monitor) if stacks == "1" else None))
    return readings, laptime.open(path).report["stack_sampling"]


def py_spy_sample(rate, seconds):
    command = [Path(sys.executable).with_name("py-spy"), "record", "--nonblocking", "-f", "raw", "-o", "spy.txt"]
    with (
        running([sys.executable, "deep.py"]) as pid,
        helper([*command, "--rate", str(rate), "--pid", str(pid)], stdout=subprocess.DEVNULL) as spy,
    ):
        time.sleep(2)
        before = cpu_of(spy.pid)
        time.sleep(seconds)
        return (cpu_of(spy.pid) - before) / seconds / rate


def stack_costs():
    (start, young, grown, old), sampling = monitor_cost([1, 11, 60, 100])
    for what, share, target in [
        ("The monitor's share of a core, from a lap's second minute on", (old[0] - grown[0]) / 40, "0.5%"),
        ("… in its first ten seconds", (young[0] - start[0]) / 10, "0.5%"),
    ]:
        beside_peer(what, f"{share:.2%}", target=target)
    (first, last), _ = monitor_cost([1, 21], stacks="0")
    beside_peer("… with `LAPTIME_STACKS=0`", f"{(last[0] - first[0]) / 20:.2%}")
    rate = round(sampling["samples"] / 100)
    costs = compared(old[1] / sampling["samples"], py_spy_sample(rate, 30), 1e6, "µs")
    beside_peer(f"A sample of 30 frames at {rate} Hz, beside `py-spy --nonblocking`", *costs, "1/2")


def crowd():
    with running([sys.executable, "-c", CROWD]) as pid:
        command = [LAPTIME, "stacks", str(pid)]
        assert len(json.loads(subprocess.check_output([*command, "--json"]))["processes"]) == 32
        seconds = statistics.median(repeat(lambda: subprocess.check_output(command), 1) for _ in range(5))
    beside_peer("`laptime stacks` of 32 processes with 125 threads", f"{seconds:.2f} s", target="1 s")


def shares_by_line(path):
    times = {}
    for line in laptime.open(path).report["lines"]:
        times[line["line"]] = times.get(line["line"], 0) + line["self_s"]
    return {number: seconds / sum(times.values()) for number, seconds in times.items()}


def line_shares():
    Path("cell.py").write_text(CELL)
    gaps = []
    for _ in range(9):
        paths = new_path(), new_path()
        subprocess.run([sys.executable, "cell.py", *paths], check=True)
        monitored, profiled = map(shares_by_line, paths)
        gaps.append(100 * max(abs(monitored.get(line, 0) - profiled.get(line, 0)) for line in monitored | profiled))
    what = "Lines' shares of 10 s, largest gap to a profile's: median and worst of 9"
    beside_peer(what, f"{statistics.median(gaps):.1f} and {max(gaps):.1f} points", target="5 points")


def step_of(arithmetic_s):
    """The step gives its time without that of its arithmetic, whose noise would hide what a tool adds."""
    import torch

    torch.set_num_threads(1)
    model = torch.nn.Sequential(*(part for _ in range(6) for part in (torch.nn.Linear(8, 8), torch.nn.ReLU())))
    optimizer, batch, spent = torch.optim.SGD(model.parameters(), lr=0), torch.randn(4, 8), []
    blocks = itertools.cycle(torch.randn(64, 256, 256))

    def multiply(*_):
        began = time.perf_counter()
        while time.perf_counter() < began + arithmetic_s / 2:
            next(blocks) @ next(blocks)
        spent.append(time.perf_counter() - began)

    model[5].register_forward_hook(multiply)
    model[4].weight.register_hook(multiply)

    def step(around=contextlib.nullcontext):
        spent.clear()
        began = time.perf_counter()
        with around(model):
            optimizer.zero_grad()
            model(batch).sum().backward()
            optimizer.step()
        return time.perf_counter() - began - sum(spent)

    return step


def added_to_a_step(tool):
    """For a tiny step and one of about 10 ms: its time, and the median of what is added with that one's interval."""
    around = contextlib.nullcontext
    if tool == "TraceML":
        import traceml_ai

        traceml_ai.init(mode="auto")
        around = traceml_ai.trace_step
    results = []
    for step in (step_of(0), step_of(0.008)):
        count, added = steps_in(step, 0.1), []
        for _ in range(ROUNDS):
            before = statistics.median(step() for _ in range(count))
            with laptime.record(new_path()) if tool == "laptime" else contextlib.nullcontext():
                repeat(step, count)  # while the monitor starts
                during = statistics.median(step(around) for _ in range(count))
            added.append(during - (before + statistics.median(step() for _ in range(count))) / 2)
        low, middle, high = statistics.quantiles(added)
        results.append([repeat(step, 100) / 100, middle, 1.57 * (high - low) / ROUNDS**0.5])
    return results


def step_costs():
    pip = [sys.executable, "-m", "pip", "install", "-qqq", "--target", "peer"]
    subprocess.run([*pip, "--no-deps", f"traceml-ai=={TRACEML}", "msgspec", "nvidia-ml-py"], check=True)
    answers = []
    for tool, launcher, variables in [
        ("laptime", [sys.executable, SCRIPT], {}),
        ("TraceML", [*OFFLINE, "peer/bin/traceml", "run", SCRIPT, "--args"], {"PYTHONPATH": os.path.abspath("peer")}),
    ]:
        answer = Path(f"{tool}.json").absolute()
        subprocess.run([*launcher, "--child", answer], env=os.environ | variables, capture_output=True, check=True)
        answers.append(json.loads(answer.read_text()))
    for (step_s, ours, our_error), (_, theirs, their_error) in zip(*answers, strict=True):
        beside_peer(
            f"Added to a step of {step_s * 1e3:.1f} ms, beside TraceML {TRACEML}",
            f"{ours * 1e6:.0f} ± {our_error * 1e6:.0f} µs, {ours / step_s:.1%}",
            f"{theirs * 1e6:.0f} ± {their_error * 1e6:.0f} µs",
            "at most " + compared(max(ours, 0) + our_error, max(theirs - their_error, 1e-9), 1, "")[2],
            "1/2" + ", 1%" * (step_s > 0.005),
        )


def phase_shares(path):
    steps = laptime.open(path).steps.iloc[3:]
    return [100 * steps[f"{phase}_s"].sum() / steps.wall_s.sum() for phase in PHASES]


def phases(kind):
    import torch

    step = training_step(kind)
    data = torch.utils.data.TensorDataset(torch.randn(256 * steps_in(step, 4), 64))
    with laptime.record(new_path()) as monitored, laptime.record(new_path(), profile=True) as profiled:
        for _ in torch.utils.data.DataLoader(data, batch_size=256):
            step()
    pairs = list(zip(phase_shares(monitored.path), phase_shares(profiled.path), strict=True))
    row(kind, *("{:.1f} / {:.1f}".format(*pair) for pair in pairs), f"{max(abs(a - b) for a, b in pairs):.1f}")


def main():
    parts = {"stacks": stack_costs, "crowd": crowd, "lines": line_shares, "steps": step_costs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*parts, "phases"], default=[*parts, "phases"])
    parser.add_argument("--child", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        options.child.write_text(json.dumps(added_to_a_step(options.child.stem)))
        return
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        head("", "laptime", "Peer", "Ratio", "Target")
        for name in options.only:
            parts.get(name, bool)()
        head("Per cent of a step, monitored / profiled", *(name.replace("_", " ") for name in PHASES), "Largest gap")
        row("Target", *[""] * len(PHASES), "3")
        for kind in ("MLP", "CNN", "transformer") * ("phases" in options.only):
            phases(kind)


if __name__ == "__main__":
    main()
