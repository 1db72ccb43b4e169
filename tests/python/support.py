import ast
import json
import os
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import pytest
from jupyter_client.manager import KernelManager

MIB = 1 << 20
ROOT = Path(__file__).resolve().parents[2]
LAPTIME = str(Path(sys.executable).with_name("laptime"))
FAKES = ROOT / "build/dev/fakes"
# Jupyter picks a kernel's ports some time before it binds them, so such tests never run side by side.
USES_TCP_PORTS = pytest.mark.xdist_group("host")
# Without a cgroup, only the host's total is known. The group is the same, since Chromium has shared memory too.
USES_SHARED_MEMORY = USES_TCP_PORTS


def cli(*arguments, launcher=(), **options):
    return subprocess.run([*launcher, LAPTIME, *arguments], capture_output=True, text=True, check=False, **options)


def write_script(code, name="script.py"):
    Path(name).write_text("import os, sys, time, laptime\nfrom work import *\n" + textwrap.dedent(code))
    return name


def report(path="run.lap"):
    result = cli("report", str(path), "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def laps_by_name(path="run.lap"):
    return {lap["name"]: lap for lap in report(path)["laps"]}


def functions_by_name(path="run.lap"):
    return {function["name"]: function for function in report(path)["functions"]}


def shared_data(name):
    path = Path(os.environ.get("LAPTIME_TEST_DATA", ROOT.parent / "shared/data"), name).absolute()
    if not path.exists():
        pytest.skip(f"{path} is absent; set LAPTIME_TEST_DATA")
    return str(path)


def record(code, *options, launcher=()):
    """Runs a script under `laptime run`. Gives its laps, and the JSON that it printed."""
    result = cli("run", "-o", "run.lap", *options, write_script(code), launcher=launcher)
    assert result.returncode == 0, result.stderr
    return laps_by_name(), json.loads(result.stdout or "null")


def python(code, launcher=()):
    return subprocess.run([*launcher, sys.executable, write_script(code)], capture_output=True, text=True, check=False)


def start_run(code, *options, **popen):
    """Returns once the script has printed its first line."""
    command = [LAPTIME, "run", "-o", "run.lap", *options, write_script(code)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = subprocess.Popen(command, text=True, start_new_session=True, **pipes, **popen)
    process.first_line = process.stdout.readline().strip()
    return process


def complaints(stderr):
    """What laptime said, apart from its closing summary."""
    return [line for line in stderr.splitlines() if " cores, peak " not in line]


def monitor_pid(path="run.lap"):
    (file,) = wait_for(lambda: list(Path(path).glob("monitor-*.lapdata")))
    return int(file.stem.rpartition("-")[2])


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def without_huge_pages():
    """A launcher. The kernel counts huge pages for the whole host, so another test's would blur an estimated peak."""
    disable = "import ctypes, os, sys; ctypes.CDLL(None).prctl(41, 1, 0, 0, 0); os.execvp(sys.argv[1], sys.argv[1:])"
    return [
        *with_mounts("cat /proc/vmstat >vmstat && mount --bind vmstat /proc/vmstat"),
        sys.executable,
        "-Sc",
        disable,
    ]


def with_mounts(setup):
    """A launcher that runs `setup` in a mount namespace of its own first."""
    launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{setup} && exec "$@"', "sh"]
    if subprocess.run([*launcher, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("cannot make a mount namespace here")
    return launcher


def write_notebook(*cells, name="book.ipynb", kernel="python3"):
    notebook = {
        "nbformat": 4,
        "nbformat_minor": 4,
        "metadata": {"kernelspec": {"name": kernel, "display_name": kernel, "language": "python"}},
        "cells": [
            {"cell_type": "code", "source": cell, "metadata": {}, "outputs": [], "execution_count": None}
            for cell in cells
        ],
    }
    Path(name).write_text(json.dumps(notebook))
    return name


class Kernel:
    """A real kernel. Cells are sent without `stop_on_error`, or it may drop one that comes right after an error."""

    def __init__(self, launcher=(), name="python3", **options):
        self.manager = KernelManager(kernel_name=name, **options)
        self.sockets = tempfile.TemporaryDirectory(prefix="laptime-")
        if name == "python3":
            self.manager.transport, self.manager.ip = "ipc", f"{self.sockets.name}/kernel"
            self.manager.kernel_spec.argv = [*launcher, sys.executable, "-m", "ipykernel", "-f", "{connection_file}"]
        self.manager.start_kernel(stderr=subprocess.DEVNULL)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(60)

    def run(self, code, timeout=60, *, with_stderr=True):
        """Gives all the text that the cell showed."""
        shown = []
        self.client.execute_interactive(
            textwrap.dedent(code),
            timeout=timeout,
            stop_on_error=False,
            output_hook=lambda message: shown.append(message["content"]),
        )
        kept = (content for content in shown if with_stderr or content.get("name") != "stderr")
        return "".join(content.get("text", content.get("evalue", "")) for content in kept)

    def isolate(self, code, arguments="", **options):
        return self.run(f"%%laptime isolate {arguments}\n{textwrap.dedent(code)}", **options)

    def value(self, expression):
        # A thread's message may come during any cell.
        text = self.run(f"print(repr(({expression})))", with_stderr=False)
        try:
            return ast.literal_eval(text)
        except (SyntaxError, ValueError):
            pytest.fail(text)

    def displays(self, code, kind="display_data"):
        messages = []
        self.client.execute_interactive(code, timeout=90, stop_on_error=False, output_hook=messages.append)
        return [message["content"]["data"] for message in messages if message["msg_type"] == kind]

    def start(self, code):
        """Returns once the cell has printed something."""
        request = self.client.execute(textwrap.dedent(code), stop_on_error=False)
        while True:
            message = self.client.get_iopub_msg(timeout=60)
            if message["msg_type"] == "stream" and message["parent_header"].get("msg_id") == request:
                return

    def next_reply(self):
        while (reply := self.client.get_shell_msg(timeout=60))["msg_type"] != "execute_reply":
            pass
        return reply

    def report(self):
        return json.loads(self.run("%laptime report --json"))

    @property
    def pid(self):
        return self.manager.provisioner.pid

    def close(self):
        self.client.stop_channels()
        if self.manager.has_kernel:
            self.manager.shutdown_kernel(now=True)
        self.sockets.cleanup()


def recordings():
    return sorted(Path(os.environ["LAPTIME_DIR"]).glob("*.lap"))
