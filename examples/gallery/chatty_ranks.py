"""For `torchrun --nproc-per-node 2`. Large gradients are exchanged after every small batch."""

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
    for batch in torch.randn(800, 1024).split(16 if FIXED else 4):
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
dist.destroy_process_group()
