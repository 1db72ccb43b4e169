"""NumPy made the data float64, and `.double()` made the error about types go away."""

import sys

import laptime
import numpy as np
import torch
from torch import nn

FIXED = "--fixed" in sys.argv

features = torch.from_numpy(np.random.default_rng(0).normal(size=(512, 1024)))
model = nn.Sequential(nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 1))
if FIXED:
    features = features.float()
else:
    model = model.double()
optimizer = torch.optim.SGD(model.parameters(), 0.001)

with laptime.lap("train"):
    for _ in range(20):
        optimizer.zero_grad()
        model(features).square().mean().backward()
        optimizer.step()
