"""What PyTorch finds to run on."""

from __future__ import annotations

import importlib.util
import os
from typing import Any

from laptime import _core


def require(package: str, command: str) -> None:
    if importlib.util.find_spec(package) is None:
        raise OSError(f"`laptime bench {command}` needs the {package} package; run `pip install {package}`")


def may_have_gpus() -> bool:
    """Without the seconds that importing PyTorch takes."""
    return any(map(os.path.exists, ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")))


def count_gpus(asked: str | None) -> int:
    """0 if the CPU is to be used. It leaves CUDA unstarted, so that the ranks get all of the GPUs' memory."""
    import torch

    count = torch.cuda.device_count() if asked != "cpu" and may_have_gpus() else 0
    if asked == "cuda" and count == 0:
        raise OSError("PyTorch finds no GPU here; check `laptime doctor`, or use --device cpu")
    return count


def describe_software() -> dict[str, Any]:
    import torch

    return {"torch": str(torch.__version__), "cuda": torch.version.cuda, "rocm": torch.version.hip}


def describe_gpus() -> dict[str, Any]:
    import torch

    indices = range(torch.cuda.device_count())
    gpus = [
        {
            "name": torch.cuda.get_device_name(index),
            "memory_bytes": torch.cuda.get_device_properties(index).total_memory,
            "capability": ".".join(map(str, torch.cuda.get_device_capability(index))),
            "peers": [peer for peer in indices if peer != index and torch.cuda.can_device_access_peer(index, peer)],
        }
        for index in indices
    ]
    nccl = ".".join(map(str, torch.cuda.nccl.version())) if torch.distributed.is_nccl_available() else None
    return {"gpus": gpus, "software": describe_software() | {"nccl": nccl}}


def lacks_precision(precision: str, device: Any) -> str | None:
    """Why the device has no instructions for it. PyTorch might emulate it, which would measure something else."""
    import torch

    if precision in ("fp64", "fp32"):
        return None
    if device.type == "cpu":
        return None if _core.cpu_has_precision(precision) else f"this CPU has no {precision} arithmetic"
    least = {"fp16": (5, 3), "bf16": (8, 0), "tf32": (8, 0), "fp8": (8, 9)}
    if torch.version.hip is not None:
        least |= {"tf32": (9, 4), "fp8": (9, 4)}
    has_it = torch.cuda.get_device_capability(device) >= least[precision]
    return None if has_it else f"this GPU has no {precision} arithmetic"


def use_tf32(allowed: bool) -> None:
    """PyTorch allows it in convolutions by default, so that fp32 would not mean fp32."""
    import torch

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed
