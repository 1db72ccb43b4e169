"""The number of threads was chosen for a much larger machine."""

import os
import sys

import laptime
import torch
from torch import nn

FIXED = "--fixed" in sys.argv

cores = len(os.sched_getaffinity(0))
torch.set_num_threads(cores if FIXED else 16 * cores)
model = nn.Sequential(*(layer for _ in range(6) for layer in (nn.Linear(256, 256), nn.GELU())))
batch = torch.randn(512, 256)

with laptime.lap("infer"), torch.no_grad():
    for _ in range(300):
        model(batch)
