"""An out-of-memory error gets its breakdown, and the batch that it names runs. `%laptime variables` sees the GPU."""

import contextlib
import io
import json
import os
import re
import sys
from pathlib import Path

import torch
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

SECONDS = 20
MIB = 1 << 20

MODEL = """
import torch
layers = [layer for _ in range(6) for layer in (torch.nn.Linear(256, 256, device=device), torch.nn.GELU())]
model = torch.nn.Sequential(*layers)
optimizer = torch.optim.AdamW(model.parameters())
def train(batch):
    for _ in range(2):
        optimizer.zero_grad()
        model(torch.randn(batch, 64, 256, device=device)).square().mean().backward()
        optimizer.step()
train(2)
"""


def limited_gpu(rig, capacity):
    if rig.real:
        torch.cuda.set_per_process_memory_fraction(capacity / torch.cuda.mem_get_info()[1])
        return contextlib.nullcontext()
    sys.path.append(str(Path(__file__).resolve().parents[2] / "python/programs"))
    from small_gpu import SmallGpu

    return SmallGpu(capacity, index=0)


def check(rig, shell, capacity):
    shell.user_ns["device"] = rig.device
    shown = []
    shell.display_pub.publish = lambda bundle, **_: shown.append(bundle["text/plain"])

    def run_cell(cell):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            return shell.run_cell(cell, store_history=True).success, printed.getvalue()

    run_cell(f"{MODEL}kept = torch.ones({capacity // 16}, device=device); part = kept[:9]")
    rows = {row["name"]: row for row in json.loads(run_cell("%laptime variables --json")[1])["variables"]}
    rig.equal("a view's bytes on its GPU", rows["part"]["devices"].get("cuda:0"), capacity // 4)
    rig.equal("a batch that is too large fails", run_cell(f"train({capacity // (MIB // 2)})")[0], False)
    text = "\n".join(shown)
    (rig.captures / "breakdown.txt").write_text(text)
    rig.equal("the breakdown names the GPU", text.startswith("Out of memory on cuda:0."), True)
    for part, truth in ("parameters", 1.506), ("optimizer state", 3.012), ("  kept", capacity / 4 / MIB):
        rig.near(f"{part.strip()}, MiB", float(re.search(rf"^{part} +([\d.]+) MiB", text, re.M)[1]), truth, 0.01)
    batch = int(re.search(r"fits is ~([\d,]+)", text)[1].replace(",", ""))
    rig.tell("the batch that it names", batch)
    run_cell("%laptime variables --free traceback")
    rig.equal("that batch runs", run_cell(f"train({batch})")[0], True)
    rig.equal("one and a half times as much does not", run_cell(f"train({batch * 3 // 2})")[0], False)


def run(rig):
    os.environ["IPYTHONDIR"] = str(rig.scratch / "ipython")
    capacity = (2048 if rig.real else 64) * MIB
    with contextlib.chdir(rig.scratch):
        shell = InteractiveShell.instance(config=Config({"HistoryManager": {"hist_file": ":memory:"}}))
        shell.run_cell("%load_ext laptime\n%laptime on 1000", store_history=True).raise_error()
        with limited_gpu(rig, capacity):
            check(rig, shell, capacity)
        shell.run_cell("%unload_ext laptime")
