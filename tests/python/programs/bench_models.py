"""Models of a user's own, for `laptime bench models`."""

import os
import signal
import time

import torch
from torch import nn


class Sleeper(nn.Linear):
    """Takes 20 ms a step, and three times that for the first five."""

    calls = 0

    def forward(self, data):
        self.calls += 1
        print("a model may print")
        time.sleep(0.06 if self.calls <= 5 else 0.02)
        return super().forward(data)


class Mortal(nn.Linear):
    def forward(self, data):
        if torch.distributed.get_rank() == 1 and len(data) < 3:
            os.kill(os.getpid(), signal.SIGSEGV if len(data) == 1 else signal.SIGSTOP)
        return super().forward(data)


def sleeper(batch):
    return Sleeper(10, 10), torch.ones(batch, 10)


def mortal(batch):
    return Mortal(10, 10), torch.ones(batch, 10)


def plain(batch):
    return nn.Linear(1000, 1000), {"input": torch.ones(batch, 1000)}, lambda output: output.sum()


def wrong(batch):
    return nn.Linear(1, 1)
