"""A small network is trained on two samples at a time."""

import sys

import laptime
import torch
from torch import nn

FIXED = "--fixed" in sys.argv

features, targets = torch.randn(12_000, 32), torch.randn(12_000, 1)
model = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
batch = 32 if FIXED else 2

with laptime.lap("train"):
    for inputs, wanted in zip(features.split(batch), targets.split(batch), strict=True):
        optimizer.zero_grad()
        nn.functional.mse_loss(model(inputs), wanted).backward()
        optimizer.step()
