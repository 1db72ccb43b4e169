"""The model waits while each sample is fetched from slow storage."""

import os
import sys
import time

import laptime
import torch
from torch import nn

FIXED = "--fixed" in sys.argv


class RemoteImages(torch.utils.data.Dataset):
    def __len__(self):
        return 32 * 50

    def __getitem__(self, index):
        time.sleep(0.001)  # stands for a read from a network file system
        return torch.rand(3, 32, 32), index % 10


model = nn.Sequential(
    nn.Conv2d(3, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3, 2), nn.ReLU(), nn.Flatten(), nn.LazyLinear(10)
)
model(torch.zeros(1, 3, 32, 32))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
workers = min(len(os.sched_getaffinity(0)), 4) if FIXED else 0
loader = torch.utils.data.DataLoader(RemoteImages(), 32, num_workers=workers, persistent_workers=FIXED)

with laptime.lap("train"):
    for images, labels in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
