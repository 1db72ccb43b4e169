"""On a busy machine a second finding may be true as well, so most tests ask only for the one that was planted."""

import json
import os
import re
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


@several_cores
def test_a_finding_goes_to_the_innermost_lap_and_shows_in_every_report():
    record("""
    with laptime.lap("outer"):
        time.sleep(0.3)
        for _ in range(40):
            with laptime.lap("<step>"):
                burn(0.05)
    """)
    (finding,) = report()["findings"]
    assert (finding["id"], finding["lap"]) == ("single-thread", "<step>")
    assert "--profile" in finding["advice"]
    assert "single-thread in <step>: expect" in cli("report", "run.lap").stdout
    cli("report", "run.lap", "--html", "page.html")
    assert "single-thread in &lt;step&gt;" in Path("page.html").read_text()


def test_the_real_resnet_waits_for_its_dataloader():
    assert cli("import", shared_data("traces/kineto-v100-resnet50-workers0"), "-o", "run.lap").returncode == 0
    first = report()["findings"][0]
    assert first["id"] == "input-bound"
    assert int(re.match(r"(\d+)% of a step", first["evidence"])[1]) == pytest.approx(33, abs=1)
    assert first["expected_speedup"] == pytest.approx(177_592 / 141_068, rel=0.2)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("h100-bert-small", ["launch-bound"]), ("a100-alexnet", []), ("mi250-toy", []), ("cpu-gloo", [])],
)
def test_real_traces_get_advice_only_where_they_show_enough(name, expected):
    assert cli("import", shared_data(f"traces/kineto-{name}"), "-o", "run.lap").returncode == 0
    assert ids(report()) == expected


def made_trace(kernels, kernel_us, launch_us, host_us=0, item=False):
    """Ten steps. The host launches, perhaps waits for a value, and then works by itself.

    A kernel starts 1 µs after its launch has returned.
    """
    events, host, device = [], 0, 0

    def add(category, name, start, length, **arguments):
        where = {"pid": 0, "tid": 7} if category == "kernel" else {"pid": 1, "tid": 1}
        events.append({"ph": "X", "cat": category, "name": name, "ts": start, "dur": length, "args": arguments} | where)

    for step in range(10):
        began = host
        for _ in range(kernels):
            link = len(events) + 1
            add("cpu_op", "aten::relu", host, launch_us)
            add("cuda_runtime", "cudaLaunchKernel", host + 1, launch_us - 2, correlation=link)
            host += launch_us
            add("kernel", "relu", max(host, device), kernel_us, correlation=link, device=0, stream=7)
            device = max(host, device) + kernel_us
        if item:
            add("cpu_op", "aten::item", host, device - host + 2)
            add("cuda_runtime", "cudaStreamSynchronize", host + 1, device - host)
            host = device + 2
        host += host_us
        add("user_annotation", f"ProfilerStep#{step}", began, host - began)
    Path("trace.json").write_text(json.dumps({"traceEvents": events}))
    assert cli("import", "trace.json", "-o", "run.lap").returncode == 0
    return [(finding["id"], finding["expected_speedup"]) for finding in report()["findings"]]


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ({"kernels": 100, "kernel_us": 4, "launch_us": 20}, [("launch-bound", 20 / (4 + 1 + 1.5))]),
        ({"kernels": 10, "kernel_us": 1000, "launch_us": 10, "host_us": 8000, "item": True}, [("sync-stall", 1.7)]),
        ({"kernels": 10, "kernel_us": 1000, "launch_us": 10, "host_us": 20_000}, [("gpu-idle", 1.8)]),
        ({"kernels": 10, "kernel_us": 1000, "launch_us": 10, "host_us": 100, "item": True}, []),
    ],
)
def test_why_a_gpu_is_idle(shape, expected):
    assert made_trace(**shape) == [(name, pytest.approx(gain, rel=0.12)) for name, gain in expected]


@several_cores
def test_the_footer_advises_and_then_says_what_was_gained(start_kernel):
    kernel = start_kernel()
    kernel.run("%load_ext laptime\nfrom work import *")
    slow = kernel.displays("seconds = 1.6\nburn(seconds)")[-1]["text/plain"].splitlines()
    assert re.fullmatch(r"single-thread, [\d.]+× to gain: .* %%laptime profile would tell more\.", slow[1])
    assert any("single-thread in In[2]" in shown["text/plain"] for shown in kernel.displays("%laptime report"))
    quick = kernel.displays("seconds = 0.1\nburn(seconds)")[-1]["text/plain"].splitlines()
    assert re.fullmatch(r"[\d.]+× faster than In\[2\], which took .*; [\d.]+× was expected\.", quick[1])


@pytest.mark.slow
def test_the_tutorial_shows_what_it_says(start_kernel):
    kernel = start_kernel()
    cells = re.findall(r"```python\n(.*?)```\n(?:\n> \*\*([a-z-]+))?", (ROOT / "docs/tutorial.md").read_text(), re.S)
    assert sum(bool(finding) for _, finding in cells) >= 3
    for code, finding in cells:
        shown = kernel.displays(code)
        assert not finding or f"\n{finding}" in shown[-1]["text/plain"], code
