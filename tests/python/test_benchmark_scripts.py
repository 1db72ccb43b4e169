"""The benchmarks take hours, so these only see that `make bench` can start each of them."""

import re
import subprocess
import sys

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
