"""Runs the code of the README and the manual, as it stands there. The tutorial's is in test_advice.py."""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from made_traces import known_trace
from support import ROOT, USES_TCP_PORTS, cli
from surface import parsers
from test_clusters import own_folders, slurm  # noqa: F401

PAGES = {page.stem: page for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}
STORED = ROOT / "tests/fixtures/format-1"
BIN = Path(sys.executable).parent
# The last is how these tests are started, and the others are in test_install.py.
RUN_ELSEWHERE = ("pip install .", "make demo", "make test")
TORCH = """
import torch
model, batch = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Linear(64, 4)), torch.randn(32, 64)
"""
# What a page's cells take for granted.
GIVEN = {
    "counting": "def work(): pass",
    "isolating": "class model: fit = len\ndata = [1]",
    "precision": TORCH,
    "predicting": f"{TORCH}batches = [batch] * 3\ndef train(model, batches): sum(map(model, batches)).sum().backward()",
    "scaling": "import distributed\ndef work(number): return sum(range(10**6))",
}


def blocks(name, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[name].read_text(), re.M | re.S)
    return [code for language, code in found if language in languages]


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())


def lay_out_files(name, start_kernel):
    """Those that the pages' commands name."""
    for script in ("train.py", "solve.py"):
        write(script, "sum(range(10**6))")
    write("job.py", "import time; time.sleep(0.5)")
    write("test_quick.py", "import time\ndef test_sleeps(): time.sleep(1)")
    shutil.copytree(STORED / "notebook.lap", "run.lap")
    shutil.copytree(STORED / "job.lap", "node1/train.lap")
    shutil.copy(STORED / "timings.csv", ".")
    shutil.copy(STORED / "models.json", "h100.json")
    shutil.copy(ROOT / "tests/kernels/kernels.cu", "saxpy.cu")
    write("layers.csv", "op,dtype,b,m,n,k\nmatmul,bf16,1,4096,4096,4096\n")
    traces = {"logs/a.pt.trace.json.gz": None, "trace.json.gz": None, "traces/rank0.pt.trace.json.gz": 0}
    for path, rank in traces.items():
        write(path, gzip.compress(json.dumps(known_trace(rank)).encode()))
    if name == "tracing":
        cli("export", "run.lap", "--to", "otf2", "-o", "scorep-results")
    if name == "jumper":
        kernel = start_kernel()
        for cell in ("%load_ext laptime.jumper", "%perfmonitor_start 0.1", "import time; time.sleep(0.5)"):
            kernel.run(cell)
        kernel.run("%export_session session.zip")
        kernel.run("%perfmonitor_export_perfdata --file perfdata_process.csv")
        kernel.run("%perfmonitor_export_cell_history --file cell_history.json")
        kernel.run("%%perfdata_to_json run")


def run_commands(name, launcher=()):
    variables = {"PATH": f"{BIN}:{os.environ['PATH']}", "HEAD": "first"}
    variables |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    variables |= {"OMPI_MCA_rmaps_base_oversubscribe": "1"}
    lines = [line for block in blocks(name, "sh") for line in block.replace("\\\n", "").splitlines()]
    for line in (line for line in lines if not line.startswith(RUN_ELSEWHERE)):
        command = [*launcher, "sh", "-c", line]
        result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)
        assert result.returncode == 0, f"{line}\n{result.stderr}"


def run_cells(name, kernel):
    for cell in ["%load_ext laptime\nimport laptime", GIVEN.get(name, ""), *blocks(name, "python")]:
        reply = kernel.client.execute_interactive(cell, timeout=300, output_hook=lambda _: None)["content"]
        assert reply["status"] == "ok", f"{cell}\n{reply['evalue']}"


ON_ONE_HOST = sorted(
    name for name in PAGES.keys() - {"tutorial", "scaling", "benchmarking"} if blocks(name, "sh", "python")
)


@USES_TCP_PORTS
@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in GIVEN)) for name in ON_ONE_HOST]
)
def test_a_pages_code_runs(name, start_kernel):
    lay_out_files(name, start_kernel)
    run_commands(name)
    if blocks(name, "python"):
        run_cells(name, start_kernel())
    for table in blocks(name, "csv"):
        write("gpus.csv", table)
        assert "capped-h100" in cli("predict", "gpus", "--catalogue", "gpus.csv").stdout


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_code_for_jobs_runs(slurm, start_kernel):  # noqa: F811
    lay_out_files("scaling", start_kernel)
    run_commands("scaling", slurm.launcher)
    run_cells("scaling", start_kernel(launcher=slurm.launcher))


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_code_for_benchmarks_runs(hosts, start_kernel):
    lay_out_files("benchmarking", start_kernel)
    run_commands("benchmarking", hosts[0].launcher)
    (code,) = blocks("benchmarking", "python")
    write("mine.py", f"import torch\ndef MyModel(): return torch.nn.Conv2d(3, 4, 3)\n{code}")
    result = cli("bench", "models", "--models", "mine.py:make", "--quick", launcher=hosts[0].launcher)
    assert result.returncode == 0, result.stderr


def test_the_cpp_example_builds():
    (links,), (program,) = blocks("counting", "cmake"), blocks("counting", "cpp")
    project = "cmake_minimum_required(VERSION 3.24)\nproject(user CXX)\nadd_executable(solver solver.cpp)\n"
    write("CMakeLists.txt", project + links)
    write("solver.cpp", "void solve() {}\n" + program)
    for arguments in (["-B", "build", f"-Dlaptime_DIR={cli('--cmake-dir').stdout.strip()}"], ["--build", "build"]):
        subprocess.run([BIN / "cmake", *arguments], check=True)
    assert [line.split()[0] for line in subprocess.check_output("build/solver", text=True).splitlines()] == [
        "flops",
        "ipc",
    ]


def test_no_code_escapes_these_tests():
    for name, page in PAGES.items():
        text = page.read_text()
        assert set(re.findall(r"^```(\w*)\n.*?^```", text, re.M | re.S)) <= {
            "sh",
            "sql",  # test_sql.py runs these
            "python",
            "csv",
            "cpp",
            "cmake",
            "text",
        }
        assert not re.search(r"\n\n    \S", re.sub(r"```.*?```", "", text, flags=re.S)), name


def test_commands_in_the_text_have_only_flags_that_exist():
    known = parsers()
    for page in PAGES.values():
        for span in re.findall(r"`(%{0,2}laptime [^`]*)`", page.read_text()):
            own = span.partition(" -- ")[0]
            words = max((words for words in known if f"{own} ".startswith(f"{words} ")), key=len)
            flags = {flag for action in known[words]._actions for flag in action.option_strings}
            assert set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", own)) <= flags, span
            assert " " in words or re.match(r"%*laptime --", own), span


def test_every_link_leads_somewhere():
    for page in PAGES.values():
        for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)(.*?)\)", page.read_text())):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
