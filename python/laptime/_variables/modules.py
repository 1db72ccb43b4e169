"""Reads PyTorch's modules and optimizers from their attributes. No method of theirs runs."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from laptime import _core
from laptime._variables import tensors
from laptime._variables.classes import base_named, bases_of, name_of


@dataclass
class ModuleFacts:
    name: str
    classes: str
    weights: list[list[int]]
    stride: float = 1
    positions: float | None = None
    dropout: float = 0
    heads: float = 0
    is_trained: bool = False
    is_finished: bool = False


@dataclass
class OptimizerFacts:
    classes: str
    options: str
    stateless_bytes: int


def is_module(value: object) -> bool:
    return base_named(value, "torch.Module") is not None


def _classes(value: object) -> str:
    return " ".join(map(name_of, bases_of(type(value))))


def _members(module: object, kind: str) -> list[tuple[str, Any]]:
    members = _core.attributes_of(module).get(kind)
    return [pair for pair in dict.items(members) if pair[1] is not None] if issubclass(type(members), dict) else []  # type: ignore[arg-type]


def parameters_of(module: object) -> list[Any]:
    return [parameter for _, parameter in _members(module, "_parameters") if tensors.is_tensor(parameter)]


def modules_in(model: object) -> Iterator[tuple[str, Any]]:
    """Each once, and before its children."""
    seen, waiting = set(), [("", model)]
    while waiting:
        name, module = waiting.pop()
        if id(module) not in seen:
            seen.add(id(module))
            yield name, module
            waiting += [(f"{name}.{part}".lstrip("."), child) for part, child in reversed(_members(module, "_modules"))]


def number_in(value: object, *names: str) -> float:
    """The first of these attributes that is a number, or 0."""
    attributes = _core.attributes_of(value)
    values = (attributes.get(name) for name in names)
    return next((float(value) for value in values if type(value) is int or type(value) is float), 0)


def _area(size: object, classes: str) -> float | None:
    """Of a stride or an output, which may be given for each dimension or once for all."""
    dimensions = 1 if "1d" in classes else 3 if "3d" in classes else 2
    sizes: Any = size if type(size) in (tuple, list) else [size] * dimensions
    return float(math.prod(sizes)) if all(type(one) in (int, float) and one > 0 for one in sizes) else None


def _add_attention(facts: ModuleFacts, module: object, config: object) -> None:
    if "Attention" not in name_of(type(module)):
        return
    inner = [child for _, child in list(modules_in(module))[1:]]
    if any("Attention" in name_of(type(child)) for child in inner):
        return
    names = "num_heads", "num_attention_heads", "n_heads", "n_head"
    facts.heads = number_in(module, *names) or number_in(config, *names) or 1
    if _core.attributes_of(module).get("training") is True:
        rates = [number_in(child, "p") for child in inner]
        facts.dropout = number_in(module, "attention_dropout", "dropout") or next(filter(None, rates), 0)


def describe_module(name: str, module: object, config: object) -> ModuleFacts:
    attributes, parameters, classes = _core.attributes_of(module), parameters_of(module), _classes(module)
    # A container's own parameters are such as a class token, and make no tensor of their own width.
    is_layer = not _members(module, "_modules") or "MultiheadAttention" in classes
    facts = ModuleFacts(name, classes, [tensors.shape_of(one) for one in parameters] if is_layer else [])
    facts.is_trained = any(tensors.ask(one, "requires_grad") for one in parameters)
    facts.stride = _area(attributes.get("stride"), classes) or 1 / (_area(attributes.get("scale_factor"), classes) or 1)
    facts.positions = _area(attributes.get("output_size"), classes) if "Adaptive" in classes else None
    if "_DropoutNd" in classes and attributes.get("training") is True:
        facts.dropout = number_in(module, "p")
    _add_attention(facts, module, config)
    return facts


def describe_optimizer(optimizer: object, trained: dict[int, int]) -> OptimizerFacts | None:
    """`trained` has the bytes of the model's parameters, by their ids. None if it updates none of them."""
    attributes = _core.attributes_of(optimizer)
    groups, state = attributes.get("param_groups"), attributes.get("state")
    if type(groups) is not list or not issubclass(type(state), dict):
        return None
    groups = [group for group in groups if type(group) is dict]
    own = {id(parameter) for group in groups for parameter in group["params"]} & trained.keys()
    begun = {id(key) for key, value in dict.items(state) if type(value) is dict and value}  # type: ignore[arg-type]
    options = {key for group in groups for key, value in group.items() if type(value) in (bool, int, float) and value}
    return (
        OptimizerFacts(_classes(optimizer), " ".join(options), sum(trained[key] for key in own - begun))
        if own
        else None
    )
