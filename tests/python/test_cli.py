import json
import os
import struct
import subprocess
import sys
import time
import zlib
from pathlib import Path

import laptime
import pytest
from support import ROOT, cli, record, recordings, report, start_run

MEASURES = {"wall_s", "cpu_s", "peak_memory_bytes", "read_bytes", "write_bytes", "energy_j", "counters"}


def test_the_json_report_has_the_documented_keys():
    record("with laptime.lap('a'): pass")
    result = report()
    assert result["schema"] == 1
    assert result["exit"] == {"code": 0, "signal": None}
    assert set(result["limits"]) == {"cpus", "memory_bytes"}
    assert set(result["total"]) >= MEASURES
    assert all(set(lap) >= MEASURES | {"name", "kind", "source", "rank", "status"} for lap in result["laps"])
    for name in ("ranks", "functions", "layers", "operators", "hotspots", "devices", "findings"):
        assert result[name] == []
    manual = (ROOT / "docs/reference.md").read_text()
    assert [key for key in [*result, *result["laps"][0]] if f"`{key}`" not in manual] == []


def test_data_frames_agree_with_the_json():
    record("with laptime.lap('a'): burn(0.01)")
    recording = laptime.open(Path("run.lap"))
    assert recording.report == report()
    for key in ("name", "kind", "status", "wall_s", "cpu_s", "peak_memory_bytes", "write_bytes", "start_s", "pid"):
        assert list(recording.laps[key]) == [lap[key] for lap in report()["laps"]]
    assert recording.laps.source.isna().tolist() == [False, True]


def test_names_stay_text_in_the_terminal_whatever_its_encoding():
    record(r"""
        for name in ["[bold red]x[/]", "\x1b[2Jcleared\nline", ":smile:", "long " * 100, "again", "again"]:
            with laptime.lap(name):
                pass
    """)
    shown = cli("report", "run.lap").stdout
    assert all(text in shown for text in ["[bold red]x[/]", " [2Jcleared line", ":smile:", "again ×2"])
    assert "\x1b" not in shown
    assert max(map(len, shown.splitlines())) <= 120
    assert cli("report", "run.lap", env=os.environ | {"PYTHONIOENCODING": "ascii"}).returncode == 0


def test_a_path_that_is_not_utf_8_works():
    path = os.fsdecode(b"caf\xe9 {0}.lap")
    with laptime.record(path):
        pass
    assert laptime.open(path).report["recording"]["status"] == "ok"
    assert cli("list", ".").returncode == 0


@pytest.mark.parametrize("command", ["run", "report", "list", "clean", "doctor", "diff", "export", "import", "kernel"])
def test_help_has_an_example(command):
    assert f"example:\n  laptime {command}" in cli(command, "--help").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "required"),
        ("raport", "invalid choice"),
        ("run", "nothing to run"),
        ("run -m", "needs a module"),
        ("run --intervall 1 true", "--intervall"),
        ("run --interval fast true", "invalid float"),
        ("run --interval 0 true", "from 0.001 to 600"),
        ("run --interval nan true", "from 0.001 to 600"),
        ("report absent.lap", "no recording at absent.lap"),
        ("report", "holds no recording"),
        ("list absent", "no such folder"),
        ("clean --older-than -1", "0 or more"),
    ],
)
def test_a_usage_error_is_one_line_and_exits_2(arguments, cause):
    result = cli(*arguments.split())
    (message,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout, cause in message) == (2, "", True)


def test_what_is_no_recording_is_refused():
    Path("file.lap").touch()
    Path("empty.lap").mkdir()
    for path, cause in [("file.lap", "is a file"), ("empty.lap", "is not a recording")]:
        result = cli("report", path)
        assert (result.returncode, cause in result.stderr) == (1, True)
        with pytest.raises(ValueError, match=cause):
            laptime.open(path)
    with pytest.raises(FileNotFoundError):
        laptime.open("absent.lap")


def make_newer(path):
    header = b"LAPTIME\0" + struct.pack("<I", 2)
    for file in Path(path).iterdir():
        file.write_bytes(header + struct.pack("<I", zlib.crc32(header)) + file.read_bytes()[16:])


def test_a_newer_format_is_refused_by_name():
    record("")
    make_newer("run.lap")
    result = cli("report", "run.lap")
    assert (result.returncode, "format version 2" in result.stderr) == (1, True)


def test_list_report_and_clean_work_on_the_default_folder():
    assert json.loads(cli("list", "--json").stdout) == []
    for command in ("true", "false"):
        cli("run", command)
    listed = json.loads(cli("list", "--json").stdout)
    assert [(entry["title"], entry["status"]) for entry in listed] == [("true", "ok"), ("false", "error")]
    assert Path(listed[0]["path"]).name in cli("list").stdout
    assert json.loads(cli("report", "--json").stdout)["recording"]["title"] == "false"

    long_ago = time.time() - 40 * 86_400
    for file in Path(listed[0]["path"]).iterdir():
        os.utime(file, (long_ago, long_ago))
    assert cli("clean", "--dry-run").stdout.startswith("Would remove 1 recording from")
    assert len(recordings()) == 2
    assert [entry["title"] for entry in json.loads(cli("clean", "--json").stdout)] == ["true"]
    assert [str(path) for path in recordings()] == [listed[1]["path"]]


def test_clean_spares_what_runs_and_what_it_cannot_read():
    for name in ("done.lap", "newer.lap"):
        cli("run", "-o", name, "true")
    make_newer("newer.lap")
    Path("notes.lap").mkdir()
    Path("notes.lap/thesis.txt").touch()
    running = start_run("answer('ready'); input()")
    cli("clean", "--all", ".")
    running.communicate("\n")
    assert sorted(path.name for path in Path().glob("*.lap")) == ["newer.lap", "notes.lap", "run.lap"]


def test_importing_loads_no_heavy_package():
    code = "import sys, laptime; print(*{'numpy', 'pandas', 'rich', 'IPython'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"


def test_the_example_notebook_runs():
    result = cli("run", "-o", "run.lap", str(ROOT / "examples/tour.ipynb"))
    assert result.returncode == 0, result.stderr
    assert {lap["status"] for lap in report()["laps"]} == {"ok"}
    assert sum(lap["kind"] == "cell" for lap in report()["laps"]) == 9
