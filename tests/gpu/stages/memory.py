"""A profile's peak of tensors is the allocator's own, and its lines and parts have their computed sizes."""

import laptime
import torch

SECONDS = 15
MIB = 1 << 20


def run(rig):
    # Without a GPU the same tensors are on the host.
    on = "gpu_" * rig.real
    layers = torch.nn.Linear(2048, 2048, bias=False), torch.nn.ReLU(), torch.nn.Linear(2048, 2048, bias=False)
    model = torch.nn.Sequential(*layers).to(rig.device)
    optimizer = torch.optim.Adam(model.parameters())
    path = rig.captures / "memory.lap"
    with laptime.record(path, profile=True):
        kept = torch.ones(16 * MIB, device=rig.device)
        for _ in range(2):
            optimizer.zero_grad()
            model(torch.ones(256, 2048, device=rig.device)).sum().backward()
            optimizer.step()
    report = laptime.open(path).report
    memory = report["memory"]
    (line,) = (line for line in report["lines"] if (line["code"] or "").startswith("kept ="))
    rig.near("a tensor's line, MiB", line[f"{on}peak_bytes"] / MIB, kept.nbytes / MIB, 0.01)
    for part, size in ("parameters", 32), ("gradients", 32), ("optimizer", 64):
        rig.near(f"{part}, MiB", memory[f"{on}highest_{part}_bytes"] / MIB, size, 0.05)
    if rig.real:
        rig.near("the peak, MiB", memory["gpu_peak_bytes"] / MIB, torch.cuda.max_memory_allocated() / MIB, 0.01)
