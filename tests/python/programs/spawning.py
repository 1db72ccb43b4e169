"""Two ranks whose variables are set late or never, started by the launcher that the argument names.

Rank 1 is slow. Each leaves its pid in a file that is named after its rank.
"""

import os
import sys
import time
from pathlib import Path

import laptime
import torch
import torch.distributed as dist

STEPS = 20


def step(rank):
    Path(f"pid-{rank}").write_text(str(os.getpid()))
    time.sleep(0.25 * rank)  # long enough to stand out beside the imports


def work(rank):
    for _ in range(STEPS):
        step(rank)
        dist.all_reduce(torch.ones(1))


def without_variables(rank):
    dist.init_process_group("gloo", init_method=f"file://{os.path.abspath('store')}", rank=rank, world_size=2)
    with laptime.lap("work"):
        work(rank)


def with_late_variables(rank):
    os.environ.update(RANK=str(rank), WORLD_SIZE="2", MASTER_ADDR="127.0.0.1", MASTER_PORT="29500")
    dist.init_process_group("gloo")
    work(rank)


def backwards(index):
    with_late_variables(1 - index)


def alone(index):
    dist.init_process_group("gloo", init_method=f"tcp://127.0.0.1:{29500 + index}", rank=0, world_size=1)
    time.sleep(1 + index)


def accelerated():
    from accelerate import Accelerator

    work(Accelerator(cpu=True).process_index)


if sys.argv[1].startswith("ddp"):
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(4, 1)

        def training_step(self, batch):
            step(self.global_rank)
            return self.layer(batch).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.01)


def main(launcher, task=None):
    if launcher.startswith("ddp"):
        trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy=launcher, max_epochs=1, barebones=True)
        trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(2 * STEPS, 4)))
    elif launcher == "notebook_launcher":
        from accelerate import notebook_launcher

        notebook_launcher(accelerated, num_processes=2)
    else:
        torch.multiprocessing.start_processes(globals()[task], nprocs=2, start_method=launcher)


if __name__ == "__main__":
    main(*sys.argv[1:])
