"""Installs JUmPER from PyPI and runs it under a user id that nothing else uses.

Its C collector lowers the priority of every process of its user, so this needs root to switch the id.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

VERSION = "0.4.1"
# The same IPython as laptime is measured in.
CONSTRAINTS = Path(__file__).resolve().parents[1] / "requirements/dev.txt"


def _unused_uid():
    used = set()
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            used.add(entry.stat().st_uid)
        except OSError:
            continue
    return next(uid for uid in range(61_000, 62_000) if uid not in used)


class Peer:
    """An environment with these packages, and the options that run a command in it."""

    def __init__(self, *packages):
        if os.getuid() != 0:
            sys.exit("JUmPER must run under a user id of its own, which takes root; or pass --without-jumper")
        self.folder = Path(tempfile.mkdtemp(prefix="jumper-"))
        self.folder.chmod(0o755)
        self.python = str(self.folder / "venv/bin/python")
        # The system's Python, since that user may not be able to read ours.
        subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", self.folder / "venv"], check=True)
        self.install(*packages)
        uid = _unused_uid()
        home = self.folder / "home"
        home.mkdir()
        os.chown(home, uid, uid)
        environment = {"HOME": str(home), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
        self.as_its_user = {"user": uid, "group": uid, "extra_groups": [], "env": environment, "cwd": home}

    def install(self, *packages):
        install = ["--python", self.python, "install", "-qq", "-c", CONSTRAINTS, *packages]
        subprocess.run([sys.executable, "-m", "pip", *install], check=True)

    def remove(self):
        shutil.rmtree(self.folder)


class Jumper(Peer):
    def __init__(self):
        super().__init__(f"jumper-extension=={VERSION}", "ipykernel")
        (source,) = self.folder.glob("venv/lib/*/site-packages/jumper_extension/monitor/backends/native_c")
        subprocess.run(["make", "-sC", source], check=True, capture_output=True)
        self.collector = str(source / "jumper_collector")
