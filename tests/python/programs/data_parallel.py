"""data_parallel.py STEPS [SLOW_RANK SECONDS]"""

import sys
import time

import laptime
import torch
import torch.distributed as dist


def load_batch(delay_s):
    time.sleep(delay_s)
    return torch.randn(16, 64)


def main(steps, slow_rank=-1, delay_s=0.0):
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    layers = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1))
    model = torch.nn.parallel.DistributedDataParallel(layers)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    with laptime.lap("train"):
        for _ in range(int(steps)):
            with laptime.lap("load"):
                batch = load_batch(delay_s if dist.get_rank() == slow_rank else 0)
            with laptime.lap("learn"):
                optimizer.zero_grad()
                model(batch).square().mean().backward()
                optimizer.step()
    dist.destroy_process_group()


main(*map(float, sys.argv[1:]))
