"""For `torchrun --nproc-per-node 2`. Rank 1 has got most of each batch."""

import sys

import laptime
import torch
import torch.distributed as dist
from torch import nn

FIXED = "--fixed" in sys.argv

dist.init_process_group("gloo")
model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 256)))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
shard = torch.randn(4096 if FIXED else (1024, 7168)[dist.get_rank()], 256)

with laptime.lap("train"):
    for _ in range(60):
        optimizer.zero_grad()
        model(shard).square().mean().backward()
        optimizer.step()
dist.destroy_process_group()
