import contextlib
import os
import signal
from pathlib import Path

import pytest
from cgroups import memory_limit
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
def enter_cgroup():
    """Gives the launcher of one of the limits in cgroups.py."""
    with contextlib.ExitStack() as stack:

        def enter(limit):
            try:
                return stack.enter_context(limit)
            except OSError as error:
                pytest.skip(f"cannot make a cgroup here: {error}")

        yield enter


@pytest.fixture
def within_400_mib(enter_cgroup):
    return enter_cgroup(memory_limit(400))
