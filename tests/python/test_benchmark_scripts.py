"""The benchmarks take hours, so these only see that `make bench` can start them and place their tables."""

import re
import runpy
import subprocess
import sys

import pytest
from support import ROOT

FOLDER = ROOT / "benchmarks"


def test_every_section_of_the_page_has_a_script_that_imports():
    names = re.findall(r"^`benchmarks/(\w+)\.py`, on ", (ROOT / "docs/performance.md").read_text(), re.M)
    assert names
    result = subprocess.run(
        [sys.executable, "-B", "-c", f"import {', '.join(names)}"], cwd=FOLDER, capture_output=True, check=False
    )
    assert result.returncode == 0, result.stderr.decode()


def test_no_script_hides_a_standard_module():
    # Python 3.15 adds `profiling`, and its cProfile imports that.
    assert not {script.stem for script in FOLDER.glob("*.py")} & {*sys.stdlib_module_names, "profiling"}


def test_tables_are_replaced_only_in_the_order_of_their_section():
    with_tables = runpy.run_path(str(FOLDER / "rebuild_page.py"))["with_tables"]
    page = "## Laps\n\n`benchmarks/laps.py`, on a host.\n\n| Time |\n| 1 s |\n\nMethod.\n\n| Size |\n| 1 MB |\n"
    rebuilt = with_tables(page, "laps", "| Time, peer 2 |\n| 2 s |\n\n| Size |\n| 2 MB |\n")
    assert rebuilt.endswith("\n\n| Time, peer 2 |\n| 2 s |\n\nMethod.\n\n| Size |\n| 2 MB |\n")
    with pytest.raises(ValueError, match=re.escape("the table | Size | where its section has | Time |")):
        with_tables(page, "laps", "| Size |\n| 2 MB |\n\n| Time |\n| 2 s |\n")
    with pytest.raises(ValueError, match="1 tables, where its section has 2"):
        with_tables(page, "laps", "| Time |\n| 2 s |\n")
