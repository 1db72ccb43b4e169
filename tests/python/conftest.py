import contextlib
import os
import signal
import time
from pathlib import Path

import pytest
from hosts import two_hosts
from support import Kernel

# A shell starts a background job with SIGINT ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def private_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LAPTIME_DIR", str(tmp_path / "state"))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "jupyter"))
    # A machine's own GPUs and job stay out of the answers.
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent / "programs"))
    for name in list(os.environ):
        if name.startswith(
            ("SLURM_", "OMPI_", "PMI_", "WORLD_SIZE", "JPY_", "LAPTIME_RECORDING", "LAPTIME_GPU", "ROCP_")
        ):
            monkeypatch.delenv(name)


@pytest.fixture
def start_kernel():
    kernels = []

    def start(**options):
        kernels.append(Kernel(**options))
        return kernels[-1]

    yield start
    for kernel in kernels:
        kernel.close()


@pytest.fixture
def hosts():
    """Launchers and engines listen on every interface, so they run only here."""
    with contextlib.ExitStack() as stack:
        try:
            made = stack.enter_context(two_hosts())
        except OSError as error:
            pytest.skip(str(error))
        yield made


@pytest.fixture
def make_cgroup():
    """Makes a limited cgroup inside this test's own, and gives the launcher that puts a command into it."""
    made = []

    def make(controller, version_1, version_2):
        own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
        mounted_as = next((names for names in own if controller in names.split(",")), "")
        folder = Path("/sys/fs/cgroup", mounted_as, own[mounted_as].lstrip("/"), f"laptime-test-{os.getpid()}")
        try:
            folder.mkdir()
            made.append(folder)
            for name, value in (version_1 if mounted_as else version_2).items():
                if "swap" not in name or (folder / name).exists():
                    (folder / name).write_text(value)
        except OSError as error:
            pytest.skip(f"cannot make a {controller} cgroup here: {error}")
        return ["sh", "-c", f'echo $$ > {folder}/cgroup.procs && exec "$@"', "sh"]

    yield make
    for folder in made:
        for _ in range(200):
            if not (folder / "cgroup.procs").read_text():
                break
            time.sleep(0.05)
        folder.rmdir()


@pytest.fixture
def within_400_mib(make_cgroup):
    limit = str(400 << 20)
    return make_cgroup(
        "memory",
        {"memory.limit_in_bytes": limit, "memory.swappiness": "0"},
        {"memory.max": limit, "memory.swap.max": "0"},
    )
