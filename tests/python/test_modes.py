"""Tracing, profiling, counting and isolating together."""

import itertools
from pathlib import Path

import pytest
from support import cli, record, recordings, report

MAGICS = {
    "trace": "%%laptime trace",
    "profile": "%%laptime profile --rate 1000",
    "count": "%%laptime count page-faults",
}


@pytest.fixture
def kernel(start_kernel):
    kernel = start_kernel()
    kernel.run("%load_ext laptime\nimport laptime, time")
    kernel.run("def spin():\n    until = time.thread_time() + 0.1\n    while time.thread_time() < until: pass")
    return kernel


def seen_by(facts):
    found = {
        "trace": any(function["name"] == "spin" for function in facts["functions"]),
        "profile": any(line["function"] == "spin" and line["python_s"] is not None for line in facts["lines"]),
        "count": any(lap["counters"].get("page-faults") is not None for lap in facts["laps"]),
    }
    return {mode for mode, has_seen in found.items() if has_seen}


def test_one_cell_magic_may_stand_above_another(kernel):
    for modes in itertools.permutations(MAGICS, 2):
        kernel.run("%reload_ext laptime")
        assert kernel.run("\n".join([*(MAGICS[mode] for mode in modes), "spin()"])) == "", modes
        assert seen_by(kernel.report()) == set(modes)


@pytest.mark.parametrize("mode", MAGICS)
def test_a_mode_follows_an_isolated_cell(kernel, mode):
    kernel.run(MAGICS[mode][1:].replace(mode, f"{mode} on"))
    assert kernel.isolate("spin(); answer = 42") == ""
    kernel.run(f"%laptime {mode} off")
    assert (seen_by(kernel.report()), kernel.value("answer")) == ({mode}, 42)


def test_a_run_takes_all_at_once():
    code = "def spin(): burn(0.2); sum(range(10**7))\nwith laptime.lap('work'): spin()"
    record(code, "--trace", "--profile", "--counters", "page-faults")
    assert seen_by(report()) == set(MAGICS)


def test_unloading_ends_the_modes_that_are_on(kernel):
    for mode in MAGICS:
        kernel.run(f"%laptime {mode} on")
    kernel.run("spin()")
    assert kernel.run("%unload_ext laptime") == ""
    assert report(recordings()[0])["lost"] == {}
    state = "laptime._core.traced_recording(), laptime._core.newest_recording_in('profile')"
    state += ", __import__('os').environ['PYTHONPATH']"
    assert kernel.value(state) == (None, None, str(Path(__file__).parent / "programs"))


def test_a_comment_begins_only_at_the_start_of_a_word(kernel):
    assert kernel.run("%laptime report --html run#2.html  # for 'them") == "Wrote run#2.html\n"
    assert kernel.run("%laptime report --html 'a #b.html'") == "Wrote a #b.html\n"


def test_an_export_refuses_a_choice_that_it_would_ignore():
    record("")
    result = cli("export", "run.lap", "--to", "csv", "-o", "tables", "--cells", "2")
    assert (result.returncode, "--cells has no effect on csv" in result.stderr, Path("tables").exists()) == (
        2,
        True,
        False,
    )


def test_isolate_must_come_last(kernel):
    assert "put them above" in kernel.isolate("%%laptime trace\nspin()")


def test_a_report_keeps_a_notebooks_profiles_apart_and_names_their_cells(kernel):
    for cell in (
        "spin()",
        "%laptime profile on",
        "spin()",
        "%laptime profile off",
        "%%laptime profile\nspin(); spin()",
    ):
        kernel.run(cell)
    kernel.run("%unload_ext laptime")
    _, first, second = cli("report", recordings()[0]).stdout.split("\nProfile ")
    assert (first.splitlines()[0], second.splitlines()[0]) == ("1 of 2: In[5]", "2 of 2: In[7]")
    assert ("In[5]:1" in first, "In[7]:2" in first, "In[7]:2" in second) == (True, False, True)


def test_a_trace_says_that_another_took_its_calls(kernel):
    said = kernel.run("%%laptime trace\nwith laptime.record('inner.lap', trace=True): spin()")
    assert "a stretch is missing" in said
    assert said.rstrip().endswith("inner.lap")
