"""For `torchrun --nproc-per-node 2`. Large gradients are exchanged after every small batch."""

import contextlib
import sys

import laptime
import torch
import torch.distributed as dist
from torch import nn

FIXED = "--fixed" in sys.argv

dist.init_process_group("gloo")
model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 1024)))
optimizer = torch.optim.SGD(model.parameters(), 0.01)

with laptime.lap("train"):
    for number, batch in enumerate(torch.randn(192, 8, 1024), 1):
        updates = not FIXED or number % 16 == 0
        with contextlib.nullcontext() if updates else model.no_sync():
            model(batch).square().mean().backward()
        if updates:
            optimizer.step()
            optimizer.zero_grad()
dist.destroy_process_group()
