"""Lightning: a sanity check of 2 batches, then 2 epochs of 4 steps, each followed by 3 batches of validation."""

import json
import time

import laptime
import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.set_num_threads(1)
times = {"forward": [], "backward": []}


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 10))

    def training_step(self, batch, _index):
        start = time.perf_counter()
        loss = nn.functional.cross_entropy(self.net(batch[0]), batch[1])
        times["forward"].append(time.perf_counter() - start)
        return loss

    def backward(self, loss):
        start = time.perf_counter()
        loss.backward()
        times["backward"].append(time.perf_counter() - start)

    def validation_step(self, batch, _index):
        self.log("loss", nn.functional.cross_entropy(self.net(batch[0]), batch[1]))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


def loader(batches):
    return DataLoader(TensorDataset(torch.randn(512 * batches, 256), torch.randint(10, (512 * batches,))), 512)


trainer = lightning.Trainer(max_epochs=2, accelerator="cpu", logger=False, enable_progress_bar=False)
with laptime.record("run.lap", profile=True), laptime.lap("train"):
    start = time.process_time()
    trainer.fit(Classifier(), loader(4), loader(3))
    cpu_s = time.process_time() - start
print(json.dumps({"updates": trainer.global_step, "cpu_s": cpu_s, **times}))
