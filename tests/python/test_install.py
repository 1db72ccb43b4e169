"""Installs as users do: with pip alone, outside the checkout, and without root."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

NOBODY = 65_534


@pytest.fixture
def home():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def runner(home, *, unprivileged):
    kept = {name: value for name, value in os.environ.items() if name.startswith("PIP_") or "proxy" in name.lower()}
    options = {"env": kept | {"HOME": str(home), "PATH": f"{home}/venv/bin:/usr/bin:/bin"}, "cwd": home}
    if unprivileged and os.getuid() == 0:
        subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", home], check=True)
        options |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}

    def run(*command):
        result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


def check_recording(run):
    run("laptime", "run", "-o", "run.lap", "source/examples/tour.ipynb")
    assert any(gpu["measured"] for gpu in json.loads(run("laptime", "predict", "gpus", "--json"))["gpus"])
    laps = json.loads(run("laptime", "report", "run.lap", "--json"))["laps"]
    (save,) = [lap for lap in laps if lap["name"] == "save"]
    assert save["write_bytes"] == pytest.approx(2_000_000 * 16 * 8, abs=1000)
    assert "write_bytes" not in save["estimated"]
    assert sum(lap["name"] == "spread" for lap in laps) == 8


def clone(home):
    subprocess.run(["git", "clone", "--quiet", ROOT, home / "source"], check=True)


def test_an_ordinary_user_installs_from_a_git_url(home):
    clone(home)
    run = runner(home, unprivileged=True)
    run("/usr/bin/python3" if os.getuid() == 0 else sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", f"git+file://{home}/source")
    check_recording(run)


def test_a_wheel_installs_on_another_python(home):
    python = ROOT / "build/python3.12/venv/bin/python"
    if not python.exists():
        pytest.skip("`make other-pythons` has not been run")
    clone(home)
    run = runner(home, unprivileged=False)
    run(python, "-m", "venv", "venv")
    run("venv/bin/pip", "wheel", "--no-deps", "--wheel-dir", "dist", "./source")
    run("venv/bin/pip", "install", *(home / "dist").iterdir())
    check_recording(run)


def test_the_demo_needs_only_a_clone_and_names_its_report(home):
    clone(home)
    output = runner(home, unprivileged=True)("make", "--no-print-directory", "-C", "source", "demo")
    page = home / "source" / output.split()[-1]
    assert "plotly" in page.read_text()
