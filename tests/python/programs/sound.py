"""Programs that deserve no finding."""

import os
import sys
import time

import laptime


def product():
    import numpy as np

    matrix = np.random.default_rng(0).random((2500, 2500))
    for _ in range(5):
        matrix @ matrix


def training():
    import torch
    from torch import nn

    model = nn.Sequential(
        nn.Conv2d(3, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.Flatten(), nn.Linear(50176, 10)
    )
    optimizer = torch.optim.Adam(model.parameters())
    data = torch.utils.data.TensorDataset(torch.randn(2048, 3, 32, 32), torch.randint(10, (2048,)))
    with laptime.lap("train"):
        for images, labels in torch.utils.data.DataLoader(data, 64, shuffle=True):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()


def sleep():
    for _ in range(20):
        print("still waiting", flush=True)
        time.sleep(0.1)


def filling():
    import numpy as np

    table = np.empty((40, 1 << 21))
    for row in table:
        row[:] = 1
        time.sleep(0.05)


def loading():
    parts = []
    with open("/dev/zero", "rb") as file:
        for _ in range(40):
            parts.append(file.read(8 << 20))
            time.sleep(0.05)


def imports():
    import matplotlib.pyplot  # noqa: F401
    import pandas  # noqa: F401
    import torch  # noqa: F401


def pool(workers_per_core=1):
    import hashlib
    from concurrent.futures import ThreadPoolExecutor

    cores = len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(workers_per_core * cores) as workers:
        list(workers.map(lambda _: hashlib.pbkdf2_hmac("sha256", b"", b"", 200_000), range(25 * cores)))


def many_workers():
    pool(workers_per_core=4)


def chain():
    import hashlib

    hashlib.pbkdf2_hmac("sha512", b"", b"", 2_500_000)


def recurrence():
    level = 0.5
    for _ in range(20_000_000):
        level = 3.9 * level * (1 - level)


def building():
    index = {}
    for number in range(2_000_000):
        index[f"key {number}"] = [number]


def embedding():
    import torch
    from torch import nn

    model = nn.Linear(1024, 1024)
    with laptime.lap("embed"), torch.no_grad():
        return [model(torch.randn(512, 1024)) for _ in range(160)]


globals()[sys.argv[1]]()
