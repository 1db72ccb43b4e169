"""PTX from CUDA source."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Sequence


def compile_to_ptx(source: str, output: str, flags: Sequence[str]) -> None:
    if not os.path.isfile(source):
        raise FileNotFoundError(f"there is no file {source}")
    nvcc = shutil.which("nvcc") or shutil.which("nvcc", path=os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/bin")
    if nvcc is None:
        raise FileNotFoundError(f"{source} needs nvcc, which is not on PATH or in CUDA_HOME; give its PTX instead")
    has_target = any(flag.startswith(("-arch", "--gpu-architecture", "-gencode")) for flag in flags)
    # The first architecture with bf16 and tf32.
    target = [] if has_target else ["-arch=compute_80"]
    command = [nvcc, "-ptx", "-lineinfo", *target, *flags, "-o", output, os.path.abspath(source)]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
    if done.returncode != 0:
        lines = done.stdout.splitlines() or [f"it exited with {done.returncode}"]
        cause = next((line for line in lines if "error" in line or "fatal" in line), lines[-1])
        raise ValueError(f"nvcc can't compile {source}: {cause.strip()}")
