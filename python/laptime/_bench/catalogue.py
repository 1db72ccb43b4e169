"""The built-in workloads, as plain data, so that `--help` need not import PyTorch."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Workload:
    model_class: str  # of transformers
    config: dict[str, Any] = field(default_factory=dict)
    pixels: int = 0  # on an image's side
    tokens: int = 0
    cpu_batch: int = 1  # the smallest of a default sweep
    gpu_batch: int = 32


_SMALL_CNN = {"layer_type": "basic", "embedding_size": 32, "hidden_sizes": [32, 64, 128], "depths": [1, 1, 1]}
_SMALL_GPT = {"n_layer": 2, "n_embd": 128, "n_head": 4, "vocab_size": 4096, "bos_token_id": 0, "eos_token_id": 0}

WORKLOADS = {
    "resnet50": Workload("ResNetForImageClassification", {"num_labels": 1000}, pixels=224, cpu_batch=2, gpu_batch=64),
    "small-cnn": Workload(
        "ResNetForImageClassification", {**_SMALL_CNN, "num_labels": 10}, pixels=64, cpu_batch=32, gpu_batch=512
    ),
    "vit": Workload("ViTForImageClassification", {"num_labels": 1000}, pixels=224),
    "bert": Workload("BertForSequenceClassification", tokens=128),
    "gpt": Workload("GPT2LMHeadModel", {"use_cache": False}, tokens=128, gpu_batch=16),
    "small-gpt": Workload("GPT2LMHeadModel", {**_SMALL_GPT, "use_cache": False}, tokens=64, cpu_batch=8, gpu_batch=256),
}

COLLECTIVES = ("all-reduce", "broadcast", "all-gather", "reduce-scatter", "all-to-all")
PRECISIONS = ("fp64", "fp32", "tf32", "bf16", "fp16", "fp8")
