"""What recording costs, beside JUmPER."""

import argparse
import contextlib
import ctypes
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import laptime
from jumper_peer import VERSION, Jumper
from tables import beside_peer, head

ROOT = Path(__file__).resolve().parents[1]
TOOLS = ROOT / "build/dev/bin"
WORK = (ROOT / "tests/python/programs/work.py").read_text()
LAPTIME = str(Path(sys.executable).with_name("laptime"))
MB = 1e6

BUSY = "import select, sys\nanswer(os.getpid())\nwhile not select.select([sys.stdin], [], [], 0)[0]: burn(0.05)"
CHILDREN = """
import sys
def child():
    while True:
        burn({busy}); time.sleep(0.05)
pids = [fork(child) for _ in range(32)]
answer(os.getpid()); sys.stdin.read()
for pid in pids: os.kill(pid, 9); os.waitpid(pid, 0)
"""
WORKLOADS = {
    "one process": BUSY,
    "one process, 4 GiB": "heap = allocate(4096)\n" + BUSY,
    "32 children": CHILDREN.format(busy=0.001),
    "32 forks of 1 GiB": "heap = allocate(1024)\n" + CHILDREN.format(busy=0.001),
}


def compared(ours, theirs, scale, unit):
    if theirs is None:
        return f"{ours * scale:,.0f} {unit}", "", ""
    ratio = f"1/{theirs / ours:.{0 if theirs > 10 * ours else 1}f}" if theirs > ours else f"{ours / theirs:.2g} times"
    return f"{ours * scale:,.0f} {unit}", f"{theirs * scale:,.0f} {unit}", ratio


def cpu_of(pid):
    clock = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock))
    return time.clock_gettime(clock.value)


def share_of_a_core(pids, seconds):
    time.sleep(2)
    before = [cpu_of(pid) for pid in pids]
    time.sleep(seconds)
    return [(cpu_of(pid) - start) / seconds for pid, start in zip(pids, before, strict=True)]


@contextlib.contextmanager
def running(command, **options):
    """Gives the pid that the workload prints, and ends it by closing its input."""
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, **options
    ) as process:
        yield int(process.stdout.readline())
        process.stdin.close()


@contextlib.contextmanager
def helper(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def new_path():
    return os.path.join(tempfile.mkdtemp(dir="."), "run.lap")


def monitor_of(path):
    return next(Path(path).glob("monitor-*"))


def laptime_monitor(code, interval, seconds):
    """The monitor's share of a core, that of a bare read at the same time, the monitor's peak, and the recording."""
    path = new_path()
    command = [LAPTIME, "run", "-o", path, "--interval", str(interval), sys.executable, "-c", WORK + code]
    without_stacks = os.environ | {"LAPTIME_STACKS": "0"}
    with running(command, env=without_stacks) as pid, helper([TOOLS / "bare_read", str(pid), str(interval)]) as bare:
        monitor = int(monitor_of(path).stem.rpartition("-")[2])
        ours, floor = share_of_a_core([monitor, bare.pid], seconds)
        status = dict(line.split(":") for line in Path(f"/proc/{monitor}/status").read_text().splitlines())
    return ours, floor, int(status["VmHWM"].split()[0]) * 1024, path


def jumper_sample(jumper, code, interval, seconds):
    """The CPU time of one sample of its C collector, without the Python thread that parses it."""
    if jumper is None:
        return None
    with running([jumper.python, "-c", WORK + code], **jumper.as_its_user) as pid, tempfile.TemporaryFile() as output:
        command = [jumper.collector, "--interval", str(interval), "--target-pid", str(pid)]
        with helper(command, stdout=output, **jumper.as_its_user) as collector:
            time.sleep(seconds)
            cpu = cpu_of(collector.pid)
        output.seek(0)
        return cpu / output.read().count(b'"level":"process"')


def sampling(jumper, seconds):
    peaks = []
    for name, interval in [*((name, 0.1) for name in WORKLOADS), ("one process", 0.01), ("one process", 0.001)]:
        ours, floor, peak, _ = laptime_monitor(WORKLOADS[name], interval, seconds)
        peaks.append(peak)
        label = f"{name}, {1 / interval:.0f} Hz"
        theirs = jumper_sample(jumper, WORKLOADS[name], interval, seconds / 2)
        beside_peer(f"One sample: {label}", *compared(ours * interval, theirs, 1e6, "µs"), "1/25")
        if name == "one process":
            beside_peer(
                "… against a bare read of six files", *compared(ours * interval, floor * interval, 1e6, "µs"), "3 times"
            )
        if (name, interval) == ("one process", 0.1):
            with helper([TOOLS / "bare_read", "0", str(interval)]) as sleeper:
                (waking,) = share_of_a_core([sleeper.pid], seconds / 2)
            beside_peer("… against a program that only wakes", *compared(ours * interval, waking * interval, 1e6, "µs"))
        if interval == 0.1:
            beside_peer("… share of a core", f"{ours:.2%}", target="1.5%" if "32" in name else "0.3%")
    beside_peer("The monitor's peak memory, largest of the above", f"{max(peaks) / MB:.1f} MB", target="10 MB")


CELLS = """
import contextlib, io, json, statistics, sys, time
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
def cell():
    times = []
    for _ in range(500):
        start = time.perf_counter(); shell.run_cell("x = 1", store_history=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times)
cell()
with contextlib.redirect_stdout(io.StringIO()):
    plain = cell()
    start = time.perf_counter(); shell.run_line_magic("load_ext", sys.argv[1]); load = time.perf_counter() - start
    if sys.argv[1] != "laptime": shell.run_line_magic("perfmonitor_start", "0.1")
    added = cell() - plain
    if sys.argv[1] != "laptime": shell.run_line_magic("perfmonitor_stop", "")
print(json.dumps([load, added]))
"""


def notebook(jumper, _seconds):
    def medians(python, extension, **options):
        runs = [
            subprocess.run([python, "-c", CELLS, extension], capture_output=True, check=True, **options)
            for _ in range(5)
        ]
        results = [json.loads(run.stdout.splitlines()[-1]) for run in runs]
        return [statistics.median(values) for values in zip(*results, strict=True)]

    ours = medians(sys.executable, "laptime")
    theirs = medians(jumper.python, "jumper_extension", **jumper.as_its_user) if jumper else [None, None]
    beside_peer("`%load_ext`", *compared(ours[0], theirs[0], 1e3, "ms"), "100 ms")
    beside_peer("Added to a cell", *compared(ours[1], theirs[1], 1e6, "µs"), "500 µs")


def storage(_jumper, seconds):
    from jupyter_client.manager import start_new_kernel

    folder = Path(tempfile.mkdtemp(dir=".")).resolve()
    manager, client = start_new_kernel(env=os.environ | {"LAPTIME_DIR": str(folder)}, stderr=subprocess.DEVNULL)
    client.execute_interactive("%load_ext laptime")

    def size():
        return sum(file.stat().st_size for file in folder.glob("*/*"))

    time.sleep(10)
    before = size()
    time.sleep(6 * seconds)
    beside_peer(
        "An idle kernel writes", f"{(size() - before) / (6 * seconds) * 86_400 / MB:.1f} MB a day", target="5 MB"
    )
    client.stop_channels()
    manager.shutdown_kernel()


def summary(_jumper, seconds):
    for interval in (0.001, 0.1):
        *_, short = laptime_monitor(BUSY, interval, seconds / 2)
        path = new_path()
        subprocess.run([TOOLS / "long_recording", short, path, "10000000"], check=True)
        times = []
        for _ in range(3):
            start = time.perf_counter()
            subprocess.run([LAPTIME, "report", path, "--json"], stdout=subprocess.DEVNULL, check=True)
            times.append(time.perf_counter() - start)
        label = f"10 million samples at {1 / interval:.0f} Hz, {monitor_of(path).stat().st_size / MB:.0f} MB"
        beside_peer(f"`laptime report --json` of {label}", f"{statistics.median(times):.2f} s", target="1 s")
        monitor_of(path).unlink()


PLOT = """
import contextlib, io, json, sys, time
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
shown = []
shell.display_formatter.active_types = shell.display_formatter.format_types
shell.display_pub.publish = lambda data, *_, **__: shown.append(len(json.dumps(data)))
with contextlib.redirect_stdout(io.StringIO()):
    for line in sys.argv[1:-1]: shell.run_line_magic(*line.split(" ", 1))
    figures = []
    for _ in range(2):
        shown.clear(); cpu, wall = time.process_time(), time.perf_counter()
        shell.run_line_magic(*sys.argv[-1].split(" ", 1))
        figures.append([time.process_time() - cpu, time.perf_counter() - wall, sum(shown)])
print(json.dumps(figures))
"""

FOOTER = """
import json, statistics, time
get_ipython().run_line_magic("load_ext", "laptime")
from laptime._notebook.extension import notebook_of
from laptime._notebook.origin import Origin
notebook, times = notebook_of(get_ipython()), []
for _ in range(9):
    cell = notebook.begin_cell("cell", "pass", Origin()); time.sleep(1)
    start = time.perf_counter(); notebook.end_cell(cell, "ok"); times.append(time.perf_counter() - start)
print(statistics.median(times))
"""


def plotted(python, *lines, **options):
    """The CPU time, wall time and output size of the last magic, run twice."""
    output = subprocess.run([python, "-c", PLOT, *lines], capture_output=True, check=True, **options).stdout
    return json.loads(output.splitlines()[-1])


def jumpers_plot(jumper, path):
    """Of the same samples and cells, exported in its layout."""
    if jumper is None:
        return None, None
    view = laptime._core.JumperView(laptime._core.Recording(path), 0, 0, None, None)
    session = jumper.folder / "session"
    session.mkdir()
    (session / "perf_process.csv").write_bytes(view.encoded("process"))
    (session / "cell_history.csv").write_bytes(view.encoded(None))
    (session / "manifest.json").write_text(view.manifest())
    lines = ["load_ext jumper_extension", f"import_session {session}", "perfmonitor_plot --cell 0:"]
    (cpu, _, size), _ = plotted(jumper.python, *lines, **jumper.as_its_user)
    return cpu, size


def plots(jumper, seconds):
    from jupyter_client.manager import start_new_kernel

    *_, short = laptime_monitor(BUSY, 0.1, seconds / 2)
    medium, long = new_path(), new_path()
    for path, count in [(medium, 100_000), (long, 10_000_000)]:
        subprocess.run([TOOLS / "long_recording", short, path, str(count)], check=True)
    (cpu, _, _), (_, _, size) = plotted(sys.executable, "load_ext laptime", f"laptime plot {medium}")
    their_cpu, their_size = jumpers_plot(jumper, medium)
    beside_peer("A notebook's first plot of 100,000 samples, CPU time", *compared(cpu, their_cpu, 1e3, "ms"), "1/50")
    beside_peer("… its output without the library", *compared(size, their_size, 1e-3, "kB"), "300 kB")
    _, (_, _, size) = plotted(sys.executable, "load_ext laptime", f"laptime plot {long}")
    beside_peer("… the same output of 10 million samples", f"{size / 1e3:.0f} kB", target="300 kB")
    monitor_of(long).unlink()

    manager, client = start_new_kernel(stderr=subprocess.DEVNULL)
    messages = []
    client.execute_interactive(FOOTER, store_history=False, silent=True, output_hook=messages.append)
    footer = float("".join(message["content"].get("text", "") for message in messages))
    beside_peer("Ending a cell with a footer, in a kernel", f"{footer * 1e3:.2f} ms", target="2 ms")
    client.stop_channels()
    manager.shutdown_kernel()


def main():
    parts = {part.__name__: part for part in (sampling, notebook, storage, summary, plots)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seconds", type=float, default=8, help="of each measurement of the monitor")
    parser.add_argument("--without-jumper", action="store_true")
    options = parser.parse_args()
    jumper = None if options.without_jumper else Jumper()
    try:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            os.environ |= {"LAPTIME_DIR": folder, "IPYTHONDIR": folder}
            head("", "laptime", f"JUmPER {VERSION}, or as named", "Ratio", "Target")
            for name in options.only:
                parts[name](jumper, options.seconds)
    finally:
        if jumper is not None:
            jumper.remove()


if __name__ == "__main__":
    main()
