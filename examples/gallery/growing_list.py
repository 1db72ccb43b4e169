"""Each score in the list keeps its whole batch alive, for a backward pass that never comes."""

import sys

import laptime
import torch
from torch import nn

FIXED = "--fixed" in sys.argv

model = nn.Sequential(nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 1024))
scores = []

with laptime.lap("evaluate"):
    for _ in range(160):
        score = model(torch.randn(512, 1024)).square().mean()
        scores.append(score.item() if FIXED else score)
