"""What recording a job costs, how a large one reports, and how well clocks align."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tables import head, row

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests/python"))
from hosts import WALL_AHEAD_S, two_hosts  # noqa: E402

BIN = Path(sys.executable).parent
LAPTIME = BIN / "laptime"

# The machine's speed drifts by more than the effect, so the monitor is stopped and continued within one run.
TRAINING = """
import glob, json, os, signal, sys, time
import torch, torch.distributed as dist
torch.set_num_threads(1)
dist.init_process_group("gloo")
layers = [torch.nn.Linear(512, 512) for _ in range(4)]
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
optimizer, batch = torch.optim.SGD(model.parameters(), lr=1e-3), torch.randn(128, 512)

def time_steps(count):
    start = time.perf_counter()
    for _ in range(count):
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
    return (time.perf_counter() - start) / count

monitor = int(glob.glob("training.lap/monitor-*.lapdata")[0].removesuffix(".lapdata").rpartition("-")[2])
monitors_cpu = lambda: sum(int(open(file).read().split()[0]) for file in glob.glob(f"/proc/{monitor}/task/*/schedstat"))
time_steps(50)
times, cpu_before = {True: [], False: []}, monitors_cpu()
for turn in range(2 * int(sys.argv[1])):
    is_on = turn % 4 in (0, 3)
    if dist.get_rank() == 0:
        os.kill(monitor, signal.SIGCONT if is_on else signal.SIGSTOP)
    time_steps(1)
    times[is_on].append(time_steps(20))
if dist.get_rank() == 0:
    os.kill(monitor, signal.SIGCONT)
    print(json.dumps([times[True], times[False], (monitors_cpu() - cpu_before) / 1e9 / (21 * sum(times[True]))]))
dist.destroy_process_group()
"""

UNEVEN = """
import os, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
for _ in range(150):
    end = time.thread_time() + (0.15 if dist.get_rank() == 7 else 0.01)
    while time.thread_time() < end:
        pass
    dist.all_reduce(torch.ones(1000))
"""

ATTACHING = """
import time, distributed, laptime
with laptime.record("dask.lap"), distributed.Client("first:8786", timeout=60) as client:
    client.wait_for_workers(1)
    laptime.attach(client)
    time.sleep(2)
"""


def succeed(result):
    if result.returncode != 0:
        raise SystemExit(result.stderr)
    return result.stdout


def under_torchrun(host, output, ranks, code, *arguments):
    Path("job.py").write_text(code)
    torchrun = [BIN / "torchrun", "--standalone", f"--nproc-per-node={ranks}", "job.py", *arguments]
    return succeed(host.run(LAPTIME, "run", "-o", output, "--", *torchrun))


def overhead(host, pairs):
    on, off, monitors_share = json.loads(under_torchrun(host, "training.lap", 2, TRAINING, str(pairs)))
    ratios = [with_it / without - 1 for with_it, without in zip(on, off, strict=True)]
    middle, spread = statistics.median(ratios), statistics.quantiles(ratios)
    doubt = 1.58 * (spread[2] - spread[0]) / len(ratios) ** 0.5
    head(
        "A DDP step on two ranks", "Unwatched", "Monitored", "Slower by (95% interval)", "The monitor's share of a core"
    )
    steps = [f"{statistics.median(times) * 1e3:.2f} ms" for times in (off, on)]
    row(f"{pairs} pairs", *steps, f"{middle:.2%} ± {doubt:.2%}", f"{monitors_share:.2%}")


def time_and_peak(*command):
    start = time.perf_counter()
    with open("report.out", "w") as output:
        process = subprocess.Popen(command, stdout=output)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    if status != 0:
        raise SystemExit(f"{command} failed")
    return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss * 1024 / 1e6:.0f} MB"


def large_jobs(host, keep):
    gpu = {"name": "A", "utilization": [0, 0], "memory": [5 << 30, 9 << 30], "counter_watts": 200}
    gpus = json.dumps({"gpus": [gpu | {"uuid": f"GPU-{index}"} for index in range(8)]})
    host.variables += [f"FAKE_NVML={gpus}", f"LD_LIBRARY_PATH={ROOT}/build/dev/fakes"]
    under_torchrun(host, "short.lap", 8, UNEVEN)
    host.variables.clear()
    head("An hour of", "On disk", "Text report", "JSON", "HTML", "Straggler named")
    for hosts in (16, 32, 64, 128):
        subprocess.run([ROOT / "build/dev/bin/many_ranks", "short.lap", "large.lap", str(hosts), "3600"], check=True)
        size = sum(file.stat().st_size for file in Path("large.lap").iterdir())
        text, page = time_and_peak(LAPTIME, "report", "large.lap"), ["--html", "large.html"]
        as_html = time_and_peak(LAPTIME, "report", "large.lap", *page)
        as_json = time_and_peak(LAPTIME, "report", "large.lap", "--json")
        named = subprocess.check_output([sys.executable, "-c", NAMED], text=True).strip() == str([[hosts // 2 * 8 + 7]])
        row(f"{hosts * 8:,} ranks", f"{size / 1e6:.0f} MB", text, as_json, as_html, "yes" if named else "no")
        shutil.move("large.lap", keep) if keep and hosts == 128 else shutil.rmtree("large.lap")


# In another process, since a child's peak starts from its parent's.
NAMED = "import json; print([finding['ranks'] for finding in json.load(open('report.out'))['findings']])"


def show_clock(title, path):
    clock = json.loads(subprocess.check_output([LAPTIME, "report", path, "--json"]))["clocks"][1]
    error_ms = abs(clock["correction_s"] + WALL_AHEAD_S) * 1e3
    row(title, f"{error_ms:.3f} ms", f"±{clock['uncertainty_s'] * 1e3:.2f} ms")


def clocks(hosts):
    head(f"A clock that is {WALL_AHEAD_S} s ahead, aligned by", "Error", "Stated uncertainty")
    nodes = [BIN / "torchrun", "--nnodes=2", "--master-addr=first"]
    program = [ROOT / "tests/python/programs/data_parallel.py", "200"]
    for process in [
        host.start(LAPTIME, "run", "--profile", "-o", "ddp.lap", "--", *nodes, f"--node-rank={node}", *program)
        for node, host in enumerate(hosts)
    ]:
        process.wait()
    show_clock("DDP's collectives, 200 steps", "ddp.lap")
    hosts[0].start(BIN / "dask", "scheduler", "--host=first", "--no-dashboard")
    hosts[1].start(BIN / "dask", "worker", "first:8786", "--no-nanny", "--no-dashboard")
    succeed(hosts[0].run(sys.executable, "-c", ATTACHING))
    show_clock("Dask's round trips", "dask.lap")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["overhead", "large", "clocks"])
    parser.add_argument("--pairs", type=int, default=200)
    parser.add_argument("--keep", type=os.path.abspath, metavar="REC", help="where to leave the largest recording")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        with two_hosts() as hosts:
            if options.only in (None, "overhead"):
                overhead(hosts[0], options.pairs)
            if options.only in (None, "large"):
                large_jobs(hosts[0], options.keep)
            if options.only in (None, "clocks"):
                clocks(hosts)


if __name__ == "__main__":
    main()
