"""Writes trace.json, and prints what PyTorch itself makes of the same run."""

import json

import torch
from torch.utils.flop_counter import FlopCounterMode

torch.manual_seed(0)
convolutions = torch.nn.Conv2d(4, 8, 3, stride=2, padding=1, groups=2), torch.nn.ConvTranspose2d(8, 2, 2, stride=2)
model = torch.nn.Sequential(*convolutions, torch.nn.Flatten(), torch.nn.Linear(512, 64), torch.nn.ReLU())
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
batches = torch.utils.data.DataLoader(torch.randn(24, 4, 16, 16), batch_size=8)
always = {"schedule": lambda _: torch.profiler.ProfilerAction.RECORD, "record_shapes": True, "with_stack": True}
with torch.profiler.profile(**always) as profile:
    for batch in batches:
        model(batch).sum().backward()
        optimizer.step()
        profile.step()
profile.export_chrome_trace("trace.json")

with FlopCounterMode(display=False) as counter:
    model(batch)
rows = [row for row in profile.key_averages() if row.key.startswith("aten::")]
figures = {
    "calls": {row.key: row.count for row in rows},
    "self_s": {row.key: row.self_cpu_time_total / 1e6 for row in rows},
    "flops": {str(op).replace(".", "::"): 3 * flops for op, flops in counter.get_flop_counts()["Global"].items()},
}
print(json.dumps(figures))
