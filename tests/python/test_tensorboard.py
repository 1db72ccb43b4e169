"""The export for TensorBoard: read back by laptime, and shown by the real TensorBoard in headless Chromium."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import laptime
import pytest
from playwright.sync_api import expect
from support import ROOT, USES_TCP_PORTS, cli, report, wait_for
from test_browser import page  # noqa: F401
from test_framework_traces import by_name, event, imported, in_us, known_trace, write_known

RUNS = Path("logs/plugins/profile")


def export():
    result = cli("export", "run.lap", "--to", "tensorboard", "-o", "logs")
    assert (result.returncode, result.stderr) == (0, "")


def read_back(file):
    result = cli("import", str(file), "-o", "back.lap")
    assert (result.returncode, result.stderr) == (0, "")
    return report("back.lap")


def write_later(name):
    """The known trace a millisecond later, with an operator that ends together with the one around it."""
    trace = known_trace()
    trace["traceEvents"] += [event("cpu_op", "aten::relu", 800, 50), event("cpu_op", "aten::clamp_min", 820, 30)]
    trace["baseTimeNanoseconds"] += 1_000_000
    Path(name).write_text(json.dumps(trace))
    return name


def test_the_export_reads_back_with_the_same_times():
    before = imported(write_known())
    export()
    (file,) = RUNS.glob("run/*.xplane.pb")
    after = read_back(file)
    for ours, theirs in {"aten::mm": "aten_mm", "MmBackward0": "MmBackward0"}.items():
        assert in_us(by_name(after["operators"])[theirs]) == in_us(by_name(before["operators"])[ours])
    assert by_name(after["operators"])["aten_mm"]["shapes"][0]["inputs"] == "float[2,3];float[3,5]"
    # A layer's own span comes back as an annotation, so only its operators count as forward time.
    assert in_us(after["layers"][0]) == in_us(before["layers"][0]) | {"forward": 50}
    assert in_us(after["steps"][0]) == in_us(before["steps"][0]) | {"forward": 50, "other": 650}
    assert in_us(after["devices"][0]) == in_us(before["devices"][0])
    assert (after["devices"][0]["name"], after["recording"]["started"]) == ("Test GPU", "2023-11-14T22:13:20Z")


def test_each_rank_gets_a_file_and_no_run_is_replaced():
    imported(write_known("0.json", rank=0), write_known("1.json", rank=1))
    (RUNS / "run").mkdir(parents=True)
    (RUNS / "run/host-rank0.xplane.pb").write_text("theirs")
    export()
    files = sorted(str(file.relative_to(RUNS)) for file in RUNS.rglob("*") if file.is_file())
    assert files == ["run/host-rank0.xplane.pb", "run_2/host-rank0.xplane.pb", "run_2/host-rank1.xplane.pb"]
    assert (RUNS / "run/host-rank0.xplane.pb").read_text() == "theirs"


def test_the_logs_of_one_process_share_their_lines():
    imported(write_later("a.json"), write_known("b.json"))
    export()
    (file,) = RUNS.glob("run/*.xplane.pb")
    assert file.read_bytes().count(b"Stream #7") == 1


def test_a_recording_without_operators_gets_curves_and_no_trace():
    assert cli("run", "-o", "run.lap", "--", "true").returncode == 0
    assert cli("export", "run.lap", "--to", "tensorboard", "-o", "logs").returncode == 0
    assert (len(list(Path("logs").glob("run/events.*"))), RUNS.exists()) == (1, False)


@pytest.fixture
def tensorboard():
    """Gives the address of a TensorBoard that shows two logs of one host."""
    imported(write_known(), write_later("later.json"))
    export()
    # The fast loader is a second server, and serves only event files.
    options = ["--logdir", "logs", "--host", "127.0.0.1", "--port", "0", "--load_fast", "false"]
    log = Path("tensorboard.log")
    with (
        log.open("w") as output,
        subprocess.Popen([sys.executable, "-m", "tensorboard.main", *options], stdout=output, stderr=output) as server,
    ):
        try:
            yield wait_for(lambda: re.search(r"http://127\.0\.0\.1:\d+/", log.read_text()), 120)[0]
        finally:
            server.terminate()


def open_tool(page, address, tool):  # noqa: F811
    """Gives the data that the tool's page receives."""
    with page.expect_response(re.compile(rf"/profile/data\?.*tag={tool.rstrip('@')}"), timeout=60_000) as response:
        page.goto(f"{address}?run=run&tag={tool}#profile")
    return response.value.json()


def columns(table, *keys):
    ids = [column["id"] for column in table["cols"]]
    cells = [[row["c"][ids.index(key)]["v"] for key in keys] for row in table["rows"]]
    return {tuple(cell if isinstance(cell, str) else round(cell, 3) for cell in row) for row in cells}


@pytest.mark.slow
@pytest.mark.timeout(300)
@USES_TCP_PORTS
def test_tensorboard_shows_the_operators_and_their_times(tensorboard, page):  # noqa: F811
    page.goto(f"{tensorboard}#profile")
    profile = page.frame_locator("iframe").first
    for title, time in {"Device Compute": "0.2 ms", "Device Collective Communication": "0.1 ms"}.items():
        expect(profile.get_by_role("row", name=f"{title} Time")).to_contain_text(time)

    # These two pages draw their tables with a library from Google's servers, so offline only their data can be seen.
    operators = open_tool(page, tensorboard, "framework_op_stats")[0]
    assert columns(operators, "host_or_device", "type", "operation", "occurrences", "total_self_time") >= {
        ("Host", "aten_mm", "Net_0/aten_mm", 2, 100),
        ("Host", "MmBackward0", "gradients/Net_0/MmBackward0", 2, 200),
        ("Host", "aten_relu", "aten_relu", 1, 20),
        ("Host", "aten_clamp_min", "aten_clamp_min", 1, 30),
        ("Device", "aten_mm", "Net_0/aten_mm", 2, 120),
        ("Device", "MmBackward0", "gradients/Net_0/MmBackward0", 2, 280),
    }
    kernels = open_tool(page, tensorboard, "kernel_stats")
    assert columns(kernels, "kernel_name", "op_name", "total_duration_us") == {
        ("plain", "gradients/Net_0/MmBackward0", 280),
        ("ncclDevKernel_AllReduce", "NoOperator", 200),
        ('ampere_s16816gemm "é"', "Net_0/aten_mm", 120),
    }

    open_tool(page, tensorboard, "trace_viewer@")
    viewer = profile.frame_locator("iframe").first
    for lane in ("Stream #7", "thread 2"):
        expect(viewer.get_by_text(lane, exact=True)).to_have_count(1)
    # The slices are on a canvas, but one that is found is described in text.
    search = viewer.get_by_placeholder("Find Events")
    search.fill("aten::relu")
    search.press("Enter")
    expect(viewer.locator("#hitCount")).to_contain_text("of 1")
    viewer.locator("tr-ui-find-control").get_by_text("→").click()
    details = viewer.locator("tr-ui-a-analysis-view")
    expect(details).to_contain_text(re.compile(r"aten::relu.*Wall Duration\s*50,000", re.DOTALL))


@pytest.mark.slow
def test_xprof_takes_the_metrics_for_curves():
    from xprof.convert.raw_to_tool_data import xspace_to_tool_data

    shutil.copytree(ROOT / "tests/fixtures/format-1/notebook.lap", "run.lap")
    export()
    text, _ = xspace_to_tool_data([str(file) for file in RUNS.glob("run/*.pb")], "trace_viewer@", {})
    (curve,) = (event for event in json.loads(text)["traceEvents"] if event.get("name") == "memory_bytes")
    assert curve["ph"] == "C"
    assert [value for _, value in curve["entries"]] == laptime.open("run.lap").samples.memory_bytes.dropna().tolist()
