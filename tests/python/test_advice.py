"""On a busy machine a second finding may be true as well, so most tests ask only for the one that was planted."""

import json
import os
import re
import shutil
import statistics
import sys
from pathlib import Path

import pytest
from gallery import GALLERY, SOUND, run_program, run_sound
from support import ROOT, cli, record, report, shared_data

pytestmark = pytest.mark.main_python
several_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs a second core to be idle")

QUICK = {"python_loop", "tiny_reads", "cpu_quota", "near_the_limit", "starved_training", "sleep", "filling", "product"}


def quick_or_slow(names):
    return [pytest.param(name, marks=[] if name in QUICK else [pytest.mark.slow]) for name in names]


def ids(facts):
    return [finding["id"] for finding in facts["findings"]]


@several_cores
@pytest.mark.parametrize("name", quick_or_slow(GALLERY))
def test_the_gallery(name):
    try:
        slow = run_program(name)
    except PermissionError as error:
        pytest.skip(str(error))
    wanted = GALLERY[name][0]
    ready_s = slow["total"]["cpu_s"] + (slow["total"]["run_queue_wait_s"] or 0)
    if name == "synced_writes" and ready_s > 0.5 * slow["total"]["wall_s"]:
        pytest.skip("this disk syncs at once")
    assert wanted in ids(slow)
    assert "hang" not in ids(slow)
    finding = slow["findings"][ids(slow).index(wanted)]
    assert finding["lap"] in [lap["name"] for lap in slow["laps"] if lap["kind"] == "region"]
    assert (finding["expected_speedup"] is None) == (wanted in ("leak", "memory-limit"))
    if name == "python_loop":
        assert "envelope[index] =" in Path(finding["file"]).read_text().splitlines()[finding["line"] - 1]


@pytest.mark.slow
@pytest.mark.parametrize("name", GALLERY)
def test_a_fix_takes_its_finding_away(name):
    try:
        assert GALLERY[name][0] not in ids(run_program(name, fixed=True))
    except PermissionError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("name", quick_or_slow(SOUND))
def test_sound_programs_get_nothing(name):
    assert ids(run_sound(name, profile=False)) == []
    assert ids(run_sound(name, profile=True)) == []


TINY_READS = """
def scan(seconds):
    until = time.monotonic() + seconds
    with open("/dev/zero", "rb", buffering=0) as file:
        while time.monotonic() < until:
            file.read(8)
"""


def test_a_finding_goes_to_the_innermost_lap_and_shows_in_every_report():
    steps = """
with laptime.lap("outer"):
    time.sleep(0.3)
    for _ in range(40):
        with laptime.lap("<step>"):
            scan(0.05)
"""
    record(TINY_READS + steps)
    (finding,) = report()["findings"]
    assert (finding["id"], finding["lap"]) == ("io-bound", "<step>")
    assert "--profile" in finding["advice"]
    assert "io-bound in <step>: expect" in cli("report", "run.lap").stdout
    cli("report", "run.lap", "--html", "page.html")
    assert "io-bound in &lt;step&gt;" in Path("page.html").read_text()


def test_a_profile_that_could_not_start_is_not_advised():
    cli("run", "--profile", "-o", "run.lap", "--", sys.executable, "-I", "-c", f"import time{TINY_READS}scan(2)")
    (finding,) = report()["findings"]
    assert finding["id"] == "io-bound"
    assert "profile" not in finding["advice"]


def test_the_real_resnet_waits_for_its_dataloader():
    assert cli("import", shared_data("traces/kineto-v100-resnet50-workers0"), "-o", "run.lap").returncode == 0
    first = report()["findings"][0]
    assert first["id"] == "input-bound"
    assert int(re.match(r"(\d+)% of a step", first["evidence"])[1]) == pytest.approx(33, abs=1)
    assert 1 < first["expected_speedup"] <= 1 / (1 - 0.334)  # TensorBoard's share, by Amdahl's law


@pytest.mark.parametrize(
    ("name", "expected"),
    [("h100-bert-small", ["launch-bound"]), ("a100-alexnet", []), ("mi250-toy", []), ("cpu-gloo", [])],
)
def test_real_traces_get_advice_only_where_they_show_enough(name, expected):
    assert cli("import", shared_data(f"traces/kineto-{name}"), "-o", "run.lap").returncode == 0
    assert ids(report()) == expected


def made_trace(kernels, kernel_us, launch_us, host_us=0, item=False, loading_us=0, first_host_us=0):
    """Ten steps. The host loads, launches, perhaps waits for a value, and then works by itself.

    A kernel starts 1 µs after its launch has returned.
    """
    events, host, device = [], 0, 0

    def add(category, name, start, length, **arguments):
        where = {"pid": 0, "tid": 7} if category == "kernel" else {"pid": 1, "tid": 1}
        events.append({"ph": "X", "cat": category, "name": name, "ts": start, "dur": length, "args": arguments} | where)

    for step in range(10):
        began = host
        if loading_us:
            add("user_annotation", "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", host, loading_us)
            host += loading_us
        for _ in range(kernels):
            link = len(events) + 1
            add("cpu_op", "aten::relu", host, launch_us)
            add("cuda_runtime", "cudaLaunchKernel", host + 1, launch_us - 2, correlation=link)
            host += launch_us
            add("kernel", "relu", max(host, device), kernel_us, correlation=link, device=0, stream=7)
            device = max(host, device) + kernel_us
            host += first_host_us if step == 0 else 0
        if item:
            add("cpu_op", "aten::item", host, device - host + 2)
            add("cuda_runtime", "cudaStreamSynchronize", host + 1, device - host)
            host = device + 2
        host += host_us
        add("user_annotation", f"ProfilerStep#{step}", began, host - began)
    Path("trace.json").write_text(json.dumps({"traceEvents": events}))
    shutil.rmtree("run.lap", ignore_errors=True)
    assert cli("import", "trace.json", "-o", "run.lap").returncode == 0
    return [(finding["id"], finding["expected_speedup"]) for finding in report()["findings"]]


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ({"kernels": 100, "kernel_us": 4, "launch_us": 20}, [("launch-bound", 20 / (4 + 1 + 1.5))]),
        ({"kernels": 10, "kernel_us": 1000, "launch_us": 10, "host_us": 8000, "item": True}, [("sync-stall", 1.7)]),
        ({"kernels": 10, "kernel_us": 1000, "launch_us": 10, "host_us": 20_000}, [("gpu-idle", 1.8)]),
        ({"kernels": 10, "kernel_us": 1000, "launch_us": 10, "host_us": 100, "item": True}, []),
        ({"kernels": 10, "kernel_us": 1000, "launch_us": 10, "item": True, "first_host_us": 20_000}, []),
    ],
)
def test_why_a_gpu_is_idle(shape, expected):
    assert made_trace(**shape) == [(name, pytest.approx(gain, rel=0.12)) for name, gain in expected]


@pytest.mark.parametrize("loading_us", [20_000, 40_000, 120_000])
def test_the_gain_from_workers_is_that_of_the_same_job_without_the_wait(loading_us):
    def step_s():
        return statistics.median(step["wall_s"] for step in report()["steps"])

    job = {"kernels": 10, "kernel_us": 4000, "launch_us": 10, "item": True}
    expected = dict(made_trace(**job, loading_us=loading_us))["input-bound"]
    waiting_s = step_s()
    assert made_trace(**job) == []
    assert 0.85 <= expected / (waiting_s / step_s()) <= 1.001


def test_the_footer_advises_as_the_report_does_and_then_says_what_was_gained(start_kernel):
    kernel = start_kernel()
    kernel.run(f"%load_ext laptime\nimport time{TINY_READS}")
    slow = kernel.displays("seconds = 1.6\nscan(seconds)")[-1]["text/plain"].splitlines()
    gain = re.fullmatch(r"io-bound, ([\d.]+)× to gain: .* %%laptime profile would tell more\.", slow[-1])[1]
    shown = " ".join(shown["text/plain"] for shown in kernel.displays("%laptime report"))
    assert float(re.search(r"io-bound in In\[2\]: expect ([\d.]+)×", shown)[1]) == pytest.approx(float(gain), rel=0.1)
    quick = kernel.displays("seconds = 0.1\nscan(seconds)")[-1]["text/plain"].splitlines()
    assert re.fullmatch(r"[\d.]+× faster than In\[2\], which took .*; [\d.]+× was expected\.", quick[1])


@pytest.mark.slow
def test_the_tutorial_shows_what_it_says(start_kernel):
    kernel = start_kernel()
    cells = re.findall(r"```python\n(.*?)```\n(?:\n> \*\*([a-z-]+))?", (ROOT / "docs/tutorial.md").read_text(), re.S)
    assert sum(bool(finding) for _, finding in cells) >= 3
    for code, finding in cells:
        shown = kernel.displays(code)
        assert not finding or f"\n{finding}" in shown[-1]["text/plain"], code
