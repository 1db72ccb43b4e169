"""`laptime diff --threshold`, `pytest --laptime` and a lap's own figures."""

import json
import subprocess
import sys
from pathlib import Path

import laptime
import pytest
from support import MIB, cli, laps_by_name, record, report, write_script


def recorded(name, code):
    cli("run", "-o", f"{name}.lap", write_script(code))
    return f"{name}.lap"


def sleeps(name, seconds, more=""):
    return recorded(name, f"with laptime.lap('work'):\n    time.sleep({seconds})\n    {more or 'pass'}")


def test_the_gate_fails_only_beyond_both_the_noise_and_the_threshold():
    before, slower = sleeps("before", 0.5), sleeps("slower", 1.5)
    done = cli("diff", before, slower, "--threshold", "10")
    assert (done.returncode, "slower" in done.stdout) == (1, True)
    assert "regressions beyond the noise and 10%: wall of work went from 5" in done.stderr
    listed = json.loads(cli("diff", before, slower, "--threshold", "10%", "--json").stdout)["regressions"]
    assert [(row["lap"], row["measure"]) for row in listed] == [("work", "wall_s"), ("total", "wall_s")]
    for pair, threshold in [((before, slower), "400"), ((slower, before), "0"), ((before, before), "0")]:
        done = cli("diff", *pair, "--threshold", threshold)
        assert (done.returncode, "There is no regression" in done.stdout) == (0, True), done.stderr
    assert cli("diff", before, slower).returncode == 0


def test_more_memory_and_a_run_that_broke_off_fail_too():
    before = sleeps("before", 0.5)
    assert (
        "peak of work went" in cli("diff", before, sleeps("larger", 0.1, "allocate(100)"), "--threshold", "50").stderr
    )
    done = cli("diff", before, sleeps("broken", 0, "1 / 0"), "--threshold", "50")
    assert (done.returncode, "exit code 1" in done.stderr) == (1, True)


@pytest.mark.parametrize(("after", "threshold"), [("run.lap", "-1"), ("run.lap", "nan"), ("run.lap", "x"), (".", "5")])
def test_a_mistake_does_not_pass_for_a_regression(after, threshold):
    record("")
    done = cli("diff", "run.lap", after, f"--threshold={threshold}")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


SUITE = """
import time, pytest

@pytest.fixture(scope="session")
def slow_to_set_up():
    time.sleep(1.5)

@pytest.mark.parametrize("number", [1, 2])
def test_sleeps(slow_to_set_up, number):
    time.sleep(0.2)

def test_fails():
    pytest.fail("no")

class Old(__import__("unittest").TestCase):
    def test_fails(self):
        self.fail()

def test_skips():
    pytest.skip()
"""


def run_pytest(*arguments):
    return subprocess.run([sys.executable, "-m", "pytest", *arguments], capture_output=True, text=True, check=False)


@pytest.mark.parametrize("workers", [[], ["-n", "2"]])
def test_pytest_makes_each_test_a_lap(workers):
    Path("test_suite.py").write_text(SUITE)
    done = run_pytest("--laptime", "test_suite.py", *workers)
    assert (done.returncode, "2 failed, 2 passed" in done.stdout) == (1, True)
    (path,) = Path("state").glob("*.lap")
    assert f"laptime report {path.absolute()}" in done.stdout
    laps = laps_by_name(path)
    expected = {"test_sleeps[1]": "ok", "test_sleeps[2]": "ok", "test_fails": "error"}
    expected |= {"Old::test_fails": "error", "test_skips": "ok"}
    assert {name.removeprefix("test_suite.py::"): lap["status"] for name, lap in laps.items()} == expected
    assert 0.2 <= laps["test_suite.py::test_sleeps[1]"]["wall_s"] < 1.5


def test_a_session_that_fails_fails_the_gate_and_no_old_recording_stands_in():
    Path("test_suite.py").write_text("def test_it(): pass")
    run_pytest("--laptime-output", "before.lap")
    assert "exists already" in run_pytest("--laptime-output", "before.lap").stderr
    Path("test_suite.py").write_text("def test_it(): 1 / 0")
    run_pytest("--laptime-output", "after.lap")
    done = cli("diff", "before.lap", "after.lap", "--threshold", "1000")
    assert (done.returncode, "did not end as" in done.stderr) == (1, True)


def test_a_new_test_is_no_regression_and_no_flag_records_nothing():
    Path("test_suite.py").write_text("import sys, time\ndef test_old():\n    time.sleep(3)\n")
    run_pytest("--laptime-output", "before.lap")
    Path("test_more.py").write_text("import time\ndef test_new():\n    time.sleep(6)\n")
    cli("run", "-o", "after.lap", "-m", "pytest", "--laptime")
    assert len(report("after.lap")["laps"]) == 3
    done = cli("diff", "before.lap", "after.lap", "--threshold", "100")
    assert done.returncode == 0, done.stderr
    Path("test_more.py").write_text("import sys\ndef test_new():\n    assert 'laptime' not in sys.modules\n")
    assert run_pytest("test_more.py").returncode == 0
    assert not Path("state").exists()


def test_a_lap_has_the_figures_that_the_report_has():
    keys = ["status", "wall_s", "cpu_s", "peak_memory_bytes", "read_bytes", "write_bytes", "gpu_peak_tensor_bytes"]
    laps, own = record(f"""
        with laptime.lap("work") as lap:
            assert lap.wall_s is None
            held = allocate(64)
            open("file", "wb").write(bytes(MIB))
            burn(0.1)
        answer({{key: getattr(lap, key) for key in {keys}}})
    """)
    assert own == pytest.approx({key: laps["work"][key] for key in keys})
    assert (own["write_bytes"], own["peak_memory_bytes"] > 64 * MIB) == (MIB, True)


def test_without_a_recording_a_lap_has_only_its_time():
    with pytest.raises(KeyError), laptime.lap("alone") as lap:
        raise KeyError
    assert (lap.status, lap.wall_s > 0, lap.cpu_s, lap.peak_memory_bytes) == ("error", True, None, None)
