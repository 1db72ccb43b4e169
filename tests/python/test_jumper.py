import csv
import io
import json
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import laptime
import pandas as pd
import pytest
from support import MIB, ROOT, cli, report

DATA = Path(os.environ.get("LAPTIME_TEST_DATA", ROOT.parent / "shared/data")).resolve() / "jumper"
needs_data = pytest.mark.skipif(not DATA.exists(), reason=f"{DATA} is absent; set LAPTIME_TEST_DATA")


def imported(*files, name="run.lap"):
    result = cli("import", *map(str, files), "-o", name)
    assert result.returncode == 0, result.stderr
    return laptime.open(name)


@pytest.fixture
def kernel(start_kernel):
    kernel = start_kernel()
    kernel.run("%load_ext laptime.jumper\nimport time\nfrom work import *")
    kernel.run("%perfmonitor_start 0.2")
    kernel.run("@staticmethod\ndef f(): pass\ndata = allocate(256); burn(1)")
    kernel.run("time.sleep(0.5); open('file', 'wb', buffering=0).write(bytes(20_000_000)); time.sleep(0.7)")
    return kernel


@needs_data
@pytest.mark.parametrize("generation", ["v0.3.6", "branch_config_driven"])
@pytest.mark.parametrize(
    "files",
    ["session_dir", "session.zip", "perfdata_process.csv cell_history.csv", "cell_history.json perfdata_process.json"],
)
def test_both_extensions_exports_give_the_same_known_answers(generation, files):
    recording = imported(*(DATA / generation / name for name in files.split()))
    laps = recording.laps
    assert '"quotes", commas, ünïcödé' in laps.source[3]
    assert laps.peak_memory_bytes[3] - recording.samples.memory_bytes[0] == pytest.approx(256 * MIB, rel=0.05)
    assert laps.write_bytes[4] == pytest.approx(20_000_000, rel=0.01)
    assert laps.write_bytes[3] < 100_000
    assert recording.samples.write_bytes_per_s.median() < 100_000
    assert (laps.wall_s[5], pd.isna(laps.cpu_s[5])) == (pytest.approx(0.012, abs=0.002), True)
    assert "cpu_s" in laps.estimated[2]
    assert (recording.report["lost"], recording.report["limits"]["cpus"], laps.status.isna().all()) == ({}, 2, True)
    assert recording.report["recording"]["started"].startswith("2026-12-25T02:46")
    assert cli("report", "run.lap", "--html", "page.html").returncode == 0


@needs_data
def test_the_2024_kernels_export():
    recording = imported(DATA / "kernel2024/run_perfdata.json")
    assert list(recording.laps.source) == ["time.sleep(3.5)", 'x = b"x"*2**27\ntime.sleep(3.5)']
    assert list(recording.laps.wall_s) == [4, 4]
    assert recording.samples.system_memory_bytes.max() == pytest.approx(1.0114 * 2**30, rel=0.001)
    assert recording.samples.system_cpu_cores.max() == pytest.approx(2)
    assert "1 s apart" in cli("report", "run.lap").stdout


def make_export(delimiter=",", decimal=".", title="", encoding="utf-8", newline="\n"):
    """As release 0.3 writes it: the one cell writes 1 MB in each half second, and counters are divided by the step."""
    times = [100 + step / 2 for step in range(9)]
    counters = [5e6 + 1e6 * min(max(step - 2, 0), 4) for step in range(9)]
    perfdata = [
        [
            "time",
            "memory",
            "io_read_count",
            "io_write_count",
            "io_read",
            "io_write",
            "cpu_util_avg",
            "cpu_util_0",
            "cell_index",
        ]
    ]
    perfdata += [
        [t, 1.25, 2.0, 2.0, 2.0, count / (t if t == 100 else 0.5), 50.5, 50.5, ""]
        for t, count in zip(times, counters, strict=True)
    ]
    history = [["cell_index", "raw_cell", "start_time", "end_time"], [0, 'a = "é", 1.5;\nb', 101.2, 103.1]]
    for name, rows in [("perfdata.csv", perfdata), ("history.csv", history)]:
        text = io.StringIO()
        rows = [
            [str(field).replace(".", decimal) if isinstance(field, float) else field for field in row] for row in rows
        ]
        csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
        Path(name).write_bytes((title + text.getvalue()).replace("\n", newline).encode(encoding))


@pytest.mark.parametrize(
    "saved",
    [
        {},
        {"encoding": "utf-8-sig", "newline": "\r\n"},
        {"delimiter": ";", "decimal": ",", "encoding": "cp1252"},
        {"decimal": ","},
        {"delimiter": "\t", "encoding": "utf-16"},
        {"delimiter": ";", "title": "sep=;\nMy run, monday;;\n;;\n"},
    ],
    ids=str,
)
def test_a_table_reads_the_same_however_it_was_saved(saved):
    make_export(**saved)
    (lap,) = imported("perfdata.csv", "history.csv").report["laps"]
    assert (lap["source"], lap["write_bytes"], lap["peak_memory_bytes"]) == (
        'a = "é", 1.5;\nb',
        4_000_000,
        1.25 * 2**30,
    )
    assert lap["cpu_s"] == pytest.approx(0.505 * 1.9)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text.replace(b"1.25", b"lots", 1), "line 2: memory is 'lots'"),
        (lambda text: text.replace(b"memory", b"ram"), "no column memory"),
        (lambda text: text[:-20], "line 10"),
        (lambda text: b"", "it is empty"),
        (lambda text: b"[" * 100_000, "nested more than"),
        (lambda text: b'{"a": 1}', "not in a layout"),
        (lambda text: pickle.dumps(print), "is a pickle"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(damage, cause):
    make_export()
    Path("perfdata.csv").write_bytes(damage(Path("perfdata.csv").read_bytes()))
    result = cli("import", "perfdata.csv", "-o", "run.lap")
    (message,) = result.stderr.splitlines()
    assert (result.returncode, cause in message, Path("run.lap").exists()) == (1, True, False)


def test_a_zip_neither_escapes_nor_expands(tmp_path):
    make_export()
    Path("inside").mkdir()
    with zipfile.ZipFile("inside/escape.zip", "w") as archive:
        archive.write("history.csv", "cell_history.csv")
        archive.writestr("../perf_process.csv", Path("perfdata.csv").read_text())
        archive.writestr(str(tmp_path / "planted"), "x")
    assert len(imported("inside/escape.zip").samples) == 9
    assert not list(tmp_path.rglob("planted")) + list(tmp_path.rglob("perf_process.csv"))

    with zipfile.ZipFile("bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("perf_process.csv", bytes(257 * MIB))
    assert "more than 256 MiB" in cli("import", "bomb.zip").stderr


def test_every_magic_exists(kernel):
    names = [
        "perfmonitor_start",
        "perfmonitor_stop",
        "perfmonitor_fast_setup",
        "perfmonitor_help",
        "perfmonitor_resources",
        "perfmonitor_perfreport",
        "perfmonitor_enable_perfreports",
        "perfmonitor_disable_perfreports",
        "perfmonitor_plot",
        "show_cell_history",
        "perfmonitor_export_perfdata",
        "perfmonitor_export_cell_history",
        "perfmonitor_load_perfdata",
        "perfmonitor_load_cell_history",
        "export_session",
        "import_session",
        "start_write_script",
        "end_write_script",
        "list_kernels",
        "wrap_kernel",
    ]
    assert kernel.run(f"print([name for name in {names} if not get_ipython().find_line_magic(name)])") == "[]\n"
    manual = (ROOT / "docs/jumper.md").read_text()
    assert [
        name for name in names if f"%{name}" not in kernel.run("%perfmonitor_help") or f"%{name}" not in manual
    ] == []
    assert "Limits: " in kernel.run("%perfmonitor_resources")


def test_reports_follow_jumpers_indices_and_work_after_stop(kernel):
    def shown(line):
        return kernel.displays(line)[0]["text/plain"]

    assert "1: In[3]  @staticmethod" in shown("%show_cell_history")
    assert "Monitoring stopped" in kernel.run("%perfmonitor_stop")
    assert "cell 2, level process" in shown("%perfmonitor_perfreport --text")
    assert "cells 1 to 2, level system" in shown("%perfmonitor_perfreport --cell 1:2 --level system")
    assert "the cells are 0 to" in kernel.run("%perfmonitor_perfreport --cell 99")
    assert "process, user, system" in kernel.run("%perfmonitor_perfreport --level slurm")
    assert "cpu_summary" in kernel.run("%perfmonitor_plot --metrics cpu_total")
    kernel.run("%perfmonitor_fast_setup\n%laptime off")
    assert "Duration: 0.0" in shown("x = 1")
    kernel.run("%perfmonitor_disable_perfreports")
    assert kernel.displays("x = 1") == []


def test_plots_in_both_backends(kernel):
    assert "In[3]" in kernel.displays("%perfmonitor_plot --metrics cpu_summary,io --cell 1")[0]["text/html"]
    (image,) = kernel.displays("%perfmonitor_plot --backend matplotlib --save-jpeg a.jpg --pickle a.pkl --metrics mem")[
        :1
    ]
    assert "image/png" in image
    assert Path("a.jpg").read_bytes().startswith(b"\xff\xd8")
    assert len(pickle.loads(Path("a.pkl").read_bytes())["axes"]) == 1
    assert "image/png" in kernel.displays("%perfmonitor_plot")[0]
    assert "laptime-strips" in kernel.displays("%perfmonitor_plot --live 1")[0]["text/html"]


def test_exports_have_jumpers_layout_and_come_back_whole(kernel):
    kernel.run("%perfmonitor_export_perfdata --file perf\n%perfmonitor_export_cell_history --file cells.json")
    kernel.run("%export_session s.zip")
    perfdata = pd.read_csv("perf.csv")
    assert list(perfdata)[:5] == ["time", "cpu_util_avg", "cpu_util_min", "cpu_util_max", "cpu_util_0"]
    assert list(perfdata)[-6:] == ["memory", "io_read_count", "io_write_count", "io_read", "io_write", "cell_index"]
    assert perfdata.time.diff().median() == pytest.approx(0.2, abs=0.06)
    assert (perfdata.io_write * perfdata.time.diff())[perfdata.cell_index == 2].sum() == pytest.approx(2e7, rel=0.01)
    assert json.loads(Path("cells.json").read_text())[0]["cell_magics"] == ["perfmonitor_start 0.2"]

    kernel.run("%perfmonitor_load_perfdata perf.csv\n%perfmonitor_load_cell_history cells.json")
    kernel.run("%perfmonitor_export_perfdata --level user")
    assert (
        kernel.run("print(len(loaded_perfdata_df), len(loaded_cell_history_df), len(perfdata_df) > 5)")
        == f"{len(perfdata)} 3 True\n"
    )
    again = imported("s.zip").laps
    assert again.source[1].startswith("@staticmethod")
    assert again.write_bytes[2] == pytest.approx(2e7, rel=0.01)
    kernel.run("%import_session s.zip")
    assert "cell 2" in kernel.displays("%perfmonitor_perfreport")[0]["text/plain"]


def test_the_2024_magics(kernel):
    for magic in ("display_graph_for_last", "display_graph_for_index 1", "display_graph_for_all"):
        assert "timeline" in kernel.displays(f"%%{magic}")[0]["text/html"]
    assert "allocate(256)" in kernel.displays("%%display_code_for_index 1")[0]["text/plain"]
    assert "In[4]" in kernel.displays("%%display_code_history")[0]["text/plain"]
    kernel.run("%%perfdata_to_variable history")
    assert (
        kernel.run("print(len(history), len(history[0]), len(history[0][0]), round(history[1][0][5][-1]))")
        == "2 9 8 19\n"
    )
    kernel.run("%%perfdata_to_json old")
    assert imported("old_perfdata.json", "--interval", "0.2").laps.write_bytes[1] == pytest.approx(2e7, rel=0.01)


def test_cells_become_a_script_that_monitors_itself(kernel):
    kernel.run("%start_write_script job.py")
    assert kernel.run("import time\nprint('''ran''')\ntime.sleep(1)") == ""
    assert "Wrote 1 cells" in kernel.run("%end_write_script")
    assert kernel.run("print('back')") == "back\n"
    assert "ran\n" in subprocess.check_output([sys.executable, "job.py"], text=True)
    assert len(pd.read_csv("job_perfdata.csv")) >= 3
    imported("job_perfdata.csv", "job_cell_history.csv")
    assert report()["laps"][0]["wall_s"] >= 1


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.skipif(os.getuid() != 0, reason="JUmPER runs only under a user id of its own, which takes root")
def test_jumper_reads_what_we_export(kernel, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from jumper_peer import Jumper

    jumper = Jumper()
    try:
        kernel.run(f"%export_session {jumper.folder}/s.zip\n%perfmonitor_export_perfdata --file {jumper.folder}/p.json")
        kernel.run(f"%perfmonitor_export_cell_history --file {jumper.folder}/c.csv")
        for private in ("s.zip", "c.csv"):  # files that hold code are for their owner alone
            os.chown(jumper.folder / private, jumper.as_its_user["user"], -1)
        magics = [
            "load_ext jumper_extension",
            "perfmonitor_load_perfdata ../p.json",
            "perfmonitor_load_cell_history ../c.csv",
        ]
        magics += [
            "import_session ../s.zip",
            "perfmonitor_plot --backend matplotlib --metrics memory --cell 1:2 --save-jpeg a.jpg",
        ]
        code = (
            "".join(f"%{magic}\n" for magic in magics)
            + "print('READ', loaded_perfdata_df.memory.max() > 0.25, len(loaded_cell_history_df))"
        )
        shown = subprocess.run(
            [jumper.python, "-m", "IPython", "-c", code], capture_output=True, text=True, **jumper.as_its_user
        )
        assert "READ True 4" in shown.stdout, shown.stdout + shown.stderr
        assert (jumper.folder / "home/a.jpg").stat().st_size > 10_000
    finally:
        jumper.remove()
