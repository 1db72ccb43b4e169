"""The Score-P kernel's magics. The test that needs the real Score-P skips where that is not on the PATH."""

import importlib.util
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support import cli, functions_by_name, wait_for

PATH_WITH_SCOREP = os.environ["PATH"]


@pytest.fixture
def kernel(start_kernel, monkeypatch):
    """Without Score-P."""
    folders = [folder for folder in PATH_WITH_SCOREP.split(":") if not Path(folder, "scorep").exists()]
    monkeypatch.setenv("PATH", ":".join([str(Path("bin").absolute()), *folders]))
    kernel = start_kernel()
    kernel.run("%load_ext laptime.jumper")
    kernel.run("def work(): return 1\nx = 0")
    return kernel


def functions_in(folder):
    shutil.rmtree("run.lap", ignore_errors=True)
    assert cli("import", str(folder), "-o", "run.lap").returncode == 0
    return functions_by_name()


def test_without_score_p_our_tracer_writes_the_archive_and_says_so(kernel):
    kernel.run("%%laptime trace\nwork()")
    said = kernel.run("%%execute_with_scorep\nx = work() + work()")
    (folder,) = Path().glob("scorep-*_*_*")
    assert "Score-P is not installed, so laptime's own tracer writes traces.otf2" in said
    assert f"can be found in {folder.absolute()}" in said
    assert (kernel.value("x"), functions_in(folder)["work"]["calls"]) == (2, 2)


def test_the_experiment_folder_is_used_and_earlier_results_are_kept(kernel):
    kernel.run("%env SCOREP_EXPERIMENT_DIRECTORY=results")
    assert "--noinstrumenter --mpp=mpi" in kernel.run("%%scorep_python_binding_arguments\n--noinstrumenter\n--mpp=mpi")
    assert "without --noinstrumenter" in kernel.run("%%execute_with_scorep\nwork()")
    kernel.run("%%execute_with_scorep\nwork(); work(); work()")
    (earlier,) = Path("results").glob("before-*")
    assert [functions_in(folder)["work"]["calls"] for folder in (earlier, "results")] == [1, 3]


def test_multicell_mode_runs_the_cells_as_one_or_not_at_all(kernel):
    kernel.run("%env SCOREP_EXPERIMENT_DIRECTORY=results")
    kernel.run("%%enable_multicellmode")
    assert "position 0" in kernel.run("x += 100")
    assert "aborted" in kernel.run("%%abort_multicellmode")
    kernel.run("%%enable_multicellmode\n")
    kernel.run("x += work(); open('ran', 'w').close()")
    assert "position 1" in kernel.run("%%execute_with_scorep\nx += work()")
    assert not Path("ran").exists()
    kernel.run("%%finalize_multicellmode")
    assert (kernel.value("x"), functions_in("results")["work"]["calls"]) == (2, 2)
    assert "is not enabled" in kernel.run("%%finalize_multicellmode")


def test_marshalling_settings(kernel):
    assert "in place of dill, in 'disk' mode" in kernel.run("%%marshalling_settings\nMARSHALLER=dill\nMODE=disk")
    assert "must be memory or disk" in kernel.run("%%marshalling_settings\nMODE=tape")
    assert "'disk' mode" in kernel.run("%%marshalling_settings")
    assert "Deprecated" in kernel.run("%%serializer_settings")


def write_script_of_cells(kernel):
    for cell in [
        "%%start_writefile my script.py",
        "%env SCOREP_EXPERIMENT_DIRECTORY=it's here\n%env SCOREP_ENABLE_TRACING=1\n%env OTHER=1\n%matplotlib inline",
        "text = '''a\n%b'''\ndef quiet(): pass\ndef loud(): print(repr(text), os.environ['OTHER'])\nquiet()",
        "%%scorep_python_binding_arguments\n--nocompiler",
        "%%execute_with_scorep\nfrom __future__ import annotations\nresult: Unknown = 0\nresult = %time loud()",
        "%%enable_multicellmode",
        "loud()",
        "%%finalize_multicellmode",
    ]:
        kernel.run(cell)
    assert "my script_run.sh" in kernel.run("%%end_writefile")
    assert kernel.value("'text' in dir()") is False


def test_cells_are_written_as_a_script_that_runs(kernel):
    kernel.run("%%start_writefile")
    kernel.run("x = 5")
    kernel.run("%%abort_writefile")
    write_script_of_cells(kernel)
    assert (kernel.value("x"), list(Path().glob("jupyter_to_script*"))) == (0, [])
    assert "-m scorep --nocompiler" in Path("my script_run.sh").read_text()
    result = subprocess.run(["./my script_run.sh"], capture_output=True, text=True, check=True)
    assert result.stdout.startswith("'a\\n%b' 1\n" * 2)
    assert functions_in("it's here")["loud"]["calls"] == 2


def test_vampir_is_started_on_the_new_trace(kernel):
    assert "not on the kernel's PATH" in kernel.run("%%enable_vampir_launch_on_scorep_instrumented")
    Path("bin").mkdir()
    Path("bin/vampir").write_text('#!/bin/sh\necho "$1" >> opened')
    Path("bin/vampir").chmod(0o755)
    for cell in ["%%enable_vampir_launch_on_scorep_instrumented", "%%execute_with_scorep\nwork()"]:
        kernel.run(cell)
    for cell in ["%%disable_vampir_launch", "%%execute_with_scorep\nwork()"]:
        kernel.run(cell)
    (opened,) = wait_for(lambda: Path("opened").exists() and Path("opened").read_text().splitlines())
    assert Path(opened) == min(Path().absolute().glob("scorep-*/traces.otf2"))


@pytest.mark.skipif(
    not (shutil.which("scorep") and importlib.util.find_spec("scorep")), reason="Score-P is not installed"
)
def test_with_the_real_score_p(start_kernel):
    kernel = start_kernel()
    kernel.run("%load_ext laptime.jumper\n%env SCOREP_ENABLE_TRACING=1\n%env SCOREP_TOTAL_MEMORY=200M")
    kernel.run("import numpy as np\narray = np.zeros(3)\ndef work(): array[1:] += 1")
    said = kernel.run("%%execute_with_scorep\nwork(); work()")
    (folder,) = Path().glob("scorep-*_*_*")
    assert f"can be found in {folder.absolute()}" in said
    functions = functions_in(folder)
    assert (kernel.value("array.tolist()"), functions["__main__:work"]["calls"]) == ([0, 2, 2], 2)
    assert not any("packing" in name for name in functions)

    kernel.run("%%scorep_python_binding_arguments\n--noinstrumenter")
    kernel.run("%%marshalling_settings\nMODE=disk")
    kernel.run("%env SCOREP_EXPERIMENT_DIRECTORY=results")
    kernel.run("%%enable_multicellmode")
    kernel.run("import scorep\nwork()")
    kernel.run("with scorep.instrumenter.enable(): work()")
    kernel.run("%%finalize_multicellmode")
    assert (kernel.value("array.tolist()"), functions_in("results")["__main__:work"]["calls"]) == ([0, 4, 4], 1)

    write_script_of_cells(kernel)
    subprocess.run(["./my script_run.sh"], check=True)
    functions = functions_in("it's here")
    assert (functions["__main__:loud"]["calls"], "__main__:quiet" in functions) == (2, False)
