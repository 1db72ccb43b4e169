"""Runs models under a limit on the address space, and compares the batch that laptime names with what really runs.

short_of_memory.py [--search] CASE:BATCH... prints a JSON row for each. Every try is a fork, and so starts alike.
"""

import contextlib
import io
import json
import os
import re
import resource
import sys
import warnings

import torch
import torch._dynamo  # an optimizer would import it under the limit
from IPython.core.interactiveshell import InteractiveShell
from torch import nn
from torch.nn import functional
from traitlets.config import Config

ROOM_BYTES = int(os.environ.get("ROOM_MIB", "400")) << 20


def cnn():
    layers = []
    for before, width in (3, 16), (16, 32), (32, 64):
        layers += [nn.Conv2d(before, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()]
        layers += [nn.Conv2d(width, width, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 8 * 8, 256), nn.ReLU(), nn.Linear(256, 10))


class Tutorial(nn.Module):
    """Its functions are calls, which no module shows."""

    def __init__(self):
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(3, 32, 3, padding=1), nn.Conv2d(32, 64, 3, padding=1)
        self.fc1, self.fc2 = nn.Linear(64 * 16 * 16, 64), nn.Linear(64, 10)

    def forward(self, x):
        x = functional.max_pool2d(functional.relu(self.conv1(x)), 2)
        x = functional.max_pool2d(functional.relu(self.conv2(x)), 2)
        return self.fc2(functional.relu(self.fc1(x.flatten(1))))


def mlp():
    return nn.Sequential(nn.Linear(64, 512), nn.GELU(), nn.Linear(512, 2048), nn.GELU(), nn.Linear(2048, 10))


def hugging_face(name):
    import transformers

    transformers.logging.set_verbosity_error()

    sizes = {"hidden_size": 128, "num_hidden_layers": 4, "num_attention_heads": 4, "vocab_size": 4000}
    if name == "resnet":
        config = transformers.ResNetConfig(
            embedding_size=32, hidden_sizes=[64, 128, 256], depths=[2, 2, 2], num_labels=10
        )
        return transformers.ResNetForImageClassification(config)
    if name == "gpt2":
        return transformers.GPT2LMHeadModel(transformers.GPT2Config(bos_token_id=0, eos_token_id=0, **sizes))
    if name == "bert":
        return transformers.BertForMaskedLM(transformers.BertConfig(intermediate_size=512, **sizes))
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(intermediate_size=384, **sizes))


def inputs_for(name, batch):
    if name in ("gpt2", "bert", "llama"):
        return torch.randint(4000, (batch, 128))
    return torch.randn(batch, 64) if name == "mlp" else torch.randn(batch, 3, 64, 64)


def loss_of(model, x):
    if not x.is_floating_point():
        return model(x, labels=x).loss
    output = model(x)
    return functional.cross_entropy(getattr(output, "logits", output), torch.zeros(len(x), dtype=torch.long))


TRAIN = """
for _ in range(2):
    loss = loss_of(model, inputs_for(name, batch))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
CELLS = {
    "train": TRAIN,
    "checkpoint": f"model.gradient_checkpointing_enable(){TRAIN}",
    "eval": "with torch.no_grad(): output = model.eval()(inputs_for(name, batch))",
    "generate": "model.eval().generate(inputs_for(name, batch), max_new_tokens=8, min_new_tokens=8, do_sample=False)",
}


def address_space():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[0]) * resource.getpagesize()


def session(name, model, cell, batch, explains):
    """With `explains`, it goes on as a user would: it runs the commands shown, and tries the batch that was named."""
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}), colors="nocolor")
    shell.InteractiveTB.set_mode("Minimal")
    shell.user_ns.update(
        globals(), name=name, model=model, batch=batch, optimizer=torch.optim.AdamW(model.parameters())
    )
    shown = []
    shell.display_pub.publish = lambda bundle, **_: shown.append(bundle["text/plain"])
    if explains:
        shell.run_cell("%load_ext laptime\n%laptime on 1000\n%laptime variables", store_history=True)
    resource.setrlimit(resource.RLIMIT_AS, (address_space() + ROOM_BYTES, resource.RLIM_INFINITY))
    outcome = {"runs": shell.run_cell(cell, store_history=True).success}
    if explains:
        outcome["text"] = shown[-1]
        if found := re.search(r"the largest that fits is ~([\d,]+)", shown[-1]):
            outcome["named"] = shell.user_ns["batch"] = int(found[1].replace(",", ""))
            for command in re.findall(r"`(del .*?|%laptime variables --free .*?)`", shown[-1]):
                shell.run_cell(command, store_history=True)
            outcome["named_runs"] = shell.run_cell(cell, store_history=True).success
        shell.run_cell("%unload_ext laptime")
    return outcome


def in_fork(*arguments):
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                os.write(writer, json.dumps(session(*arguments)).encode())
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader) as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    return json.loads(answer or '{"runs": false}')  # oneDNN may crash without memory


def largest_that_runs(name, model, cell, low, high):
    """To a twentieth."""
    while high - low > max(low // 20, 1):
        middle = min((low + high) // 2, 2 * low)
        low, high = (middle, high) if in_fork(name, model, cell, middle, False)["runs"] else (low, middle)
    return low


def main():
    torch.set_num_threads(1)  # OpenMP's threads don't survive a fork
    warnings.simplefilter("ignore")
    truths = {}
    for argument in (word for word in sys.argv[1:] if word != "--search"):
        name, kind, batch = argument.split(":")
        own = {"cnn": cnn, "tutorial": Tutorial, "mlp": mlp}
        model = own[name]() if name in own else hugging_face(name)
        row = {"case": argument, **in_fork(name, model, CELLS[kind], int(batch), True)}
        if "named" in row and "--search" in sys.argv:
            if (name, kind) not in truths:
                low = row["named"] if row["named_runs"] else 1
                truths[name, kind] = largest_that_runs(name, model, CELLS[kind], low, int(batch))
            row["largest"] = truths[name, kind]
        elif "named" in row:
            failing = (n for n in (2, 3) if not in_fork(name, model, CELLS[kind], n * row["named"], False)["runs"])
            row["failing_multiple"] = next(failing, None)
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
