"""Reads the step of a PyTorch model that ran out of memory from its traceback's frames, and changes nothing."""

from __future__ import annotations

import math
import types
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from laptime import _core
from laptime._variables import modules, tensors
from laptime._variables.classes import base_named, name_of
from laptime._variables.modules import ModuleFacts, OptimizerFacts, number_in

_INPUT, _CAST_WEIGHTS, _OUTSIDE = "(input)", "(cast weights)", "(outside the layers)"
# A GAN or a contrastive loss makes a few. More are a loop that keeps its results with their graphs.
_MOST_PASSES = 4


@dataclass
class FailedStep:
    """src/analysis/variables/batch_fit.h explains the fields."""

    modules: list[ModuleFacts] = field(default_factory=list)
    input: list[int] = field(default_factory=list)
    why_unknown: str = "no model was running"
    takes_tokens: bool = False
    element_bytes: int = 4
    has_eager_attention: bool = False
    is_generating: bool = False
    is_training: bool = False
    is_checkpointed: bool = False
    hides_activations: bool = False
    trained_bytes: int = 0
    largest_parameter_bytes: int = 0
    missing_gradient_bytes: int = 0
    cache_values: float = 0
    optimizers: list[OptimizerFacts] = field(default_factory=list)
    layers: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))  # the storages that each has made
    trained: dict[int, int] = field(default_factory=dict)  # the bytes of each such parameter, by its id


@dataclass
class _Call:
    function: str
    locals: dict[str, Any]

    @property
    def module(self) -> Any:
        return self.locals["self"] if modules.is_module(self.locals.get("self")) else None

    def inputs(self) -> list[Any]:
        """PyTorch's own frame has the arguments as they were given, whereas `forward` may have bound its names anew."""
        named = self.locals.get("kwargs") if self.function == "_call_impl" else self.locals
        first = (
            [dict.get(named, name) for name in ("input_ids", "inputs_embeds", "pixel_values")]
            if type(named) is dict
            else []
        )
        return list(_tensors_in([*first, self.locals.get("args"), named]))


def _tensors_in(values: Iterable[Any], depth: int = 3) -> Iterator[Any]:
    for value in values:
        if tensors.is_tensor(value):
            yield value
        elif depth and issubclass(type(value), dict) and dict.__len__(value) < 1000:
            yield from _tensors_in(dict.values(value), depth - 1)
        elif depth and (type(value) is tuple or type(value) is list) and len(value) < 1000:
            yield from _tensors_in(value, depth - 1)


def _calls_in(tracebacks: list[types.TracebackType | None]) -> list[_Call]:
    calls = []
    for entry in tracebacks:
        while entry is not None:
            frame = entry.tb_frame
            if frame.f_code.co_name != "<module>":
                calls.append(_Call(frame.f_code.co_name, dict(frame.f_locals)))
            entry = entry.tb_next
    return calls


def _graph_of(results: Iterable[Any]) -> list[Any]:
    """In the order in which the forward pass made its nodes."""
    nodes, waiting = {}, [node for result in results if (node := tensors.node_of(result)) is not None]
    while waiting:
        if id(node := waiting.pop()) not in nodes:
            nodes[id(node)] = node
            waiting += tensors.nodes_before(node)
    inner = [node for node in nodes.values() if tensors.leaf_of(node) is None]
    return sorted(inner, key=lambda node: tensors.ask_node(node, "_sequence_nr"))


def _address(tensor: Any) -> int:
    return next((int(storage.data_ptr()) for storage in tensors.storages_of(tensor)), 0)


def _leaves_of(node: Any) -> list[Any]:
    return [leaf for before in tensors.nodes_before(node) if (leaf := tensors.leaf_of(before)) is not None]


def _parameters_in(model: Any) -> dict[int, Any]:
    return {id(one): one for _, module in modules.modules_in(model) for one in modules.parameters_of(module)}


def _weights_bytes(model: Any, among: set[int] | None = None) -> int:
    return sum(tensors.shown_bytes(one) for key, one in _parameters_in(model).items() if among is None or key in among)


class _StepReader:
    """A layer has the tensors from its first use of a weight up to the next layer's, so its activation function too."""

    def __init__(self, model: Any, calls: list[_Call], graph: list[Any], device: str) -> None:
        self.step = FailedStep()
        self._model, self._calls, self._graph = model, calls, graph
        named = list(modules.modules_in(model))
        configs = (_core.attributes_of(module).get("config") for _, module in named)
        self._config = next((config for config in configs if config is not None), None)
        self._modules = [module for _, module in named]
        self._facts = {id(module): modules.describe_module(name, module, self._config) for name, module in named}
        self._running = [call for call in calls if id(call.module) in self._facts]
        self._owners: dict[int, list[ModuleFacts]] = defaultdict(list)  # several, where weights are tied
        for module in self._modules:
            for parameter in modules.parameters_of(module):
                self._owners[_address(parameter)].append(self._facts[id(module)])
        self._parameters = [
            one
            for one in _parameters_in(model).values()
            if any(tensors.device_of(storage) == device for storage in tensors.storages_of(one))
        ]
        self._weight_types = {
            tuple(sorted(tensors.shape_of(one))): tensors.ask(one, "dtype") for one in self._parameters
        }
        self._layer_of_node: dict[int, str] = {}
        self._placed: set[int] = set()

    def read(self, variables: list[Any]) -> FailedStep:
        step = self.step
        step.modules = list(self._facts.values())
        self._read_input()
        self._set_constants_aside(variables)
        self._read_graph()
        self._read_running_layers()
        self._read_parameters()
        self._read_settings()
        return step

    def _place(self, tensor: Any, layer: str) -> None:
        if (address := _address(tensor)) in self._owners or address in self._placed:
            return
        shape, maker = tensors.shape_of(tensor), tensors.node_of(tensor)
        storages = tensors.storages_of(tensor)
        self._placed.add(address)
        if layer == _INPUT and sum(storage.nbytes() for storage in storages) > tensors.shown_bytes(tensor):
            return  # a slice of a data set, which a smaller batch leaves as large
        dtype = tensors.ask(tensor, "dtype")
        if len(shape) > 1 and dtype.itemsize == 2 and self._weight_types.get(tuple(sorted(shape)), dtype) != dtype:
            layer = _CAST_WEIGHTS
        self.step.layers[self._layer_of_node.get(id(maker), layer) if layer != _CAST_WEIGHTS else layer] += storages

    def _read_input(self) -> None:
        if self._running:
            direct = [call for call in self._running if call.function in ("_call_impl", "forward")]
            inputs = direct[0].inputs() if direct else []
        else:  # the backward pass frees the first layer's input last
            first = next((node for node in self._graph if self._inputs_saved_by(node)), None)
            inputs = [] if first is None else self._inputs_saved_by(first)
        for tensor in inputs:
            self._place(tensor, _INPUT)
        shape = tensors.shape_of(inputs[0]) if inputs else []
        if any(_core.attributes_of(module).get("batch_first") is False for module in self._modules):
            self.step.why_unknown = "the model has layers that take the time first, so the batch's size is not known"
        elif len(shape) < 2:
            self.step.why_unknown = "the model was given no tensor with a dimension for the batch"
        else:
            self.step.input = shape
            self.step.takes_tokens = len(shape) == 2 and not tensors.ask(inputs[0], "dtype").is_floating_point

    def _set_constants_aside(self, variables: list[Any]) -> None:
        """A data set, a buffer or a table of the notebook's is no activation, although the graph may save it."""
        attributes = [_core.attributes_of(module) for module in self._modules]
        for tensor in [*_tensors_in(variables, depth=1), *_tensors_in(attributes, depth=2)]:
            is_of_batch = tensors.shape_of(tensor)[:1] == self.step.input[:1]
            if tensors.node_of(tensor) is None and not is_of_batch:
                self._placed.add(_address(tensor))

    def _inputs_saved_by(self, node: Any) -> list[Any]:
        saved = filter(tensors.is_tensor, tensors.saved_by(node))
        return [one for one in saved if _address(one) not in self._owners and len(tensors.shape_of(one)) > 1]

    def _read_graph(self) -> None:
        reached: list[ModuleFacts] = []
        intact = 0  # how many of those still have all that they saved
        for node in self._graph:
            saved = list(filter(tensors.is_tensor, tensors.saved_by(node)))
            for weight in [*_leaves_of(node), *saved]:
                owners = self._owners.get(_address(weight), [])
                if owners and not (reached and any(owner is reached[-1] for owner in owners)):
                    reached.append(next((one for one in owners if not any(one is old for old in reached)), owners[-1]))
            layer = self._layer_of_node[id(node)] = (
                reached[-1].name or name_of(type(self._model)) if reached else _OUTSIDE
            )
            for tensor in saved:
                self._place(tensor, layer)
            if saved:
                intact = len(reached)
            if reached and self.step.input and name_of(type(node)).startswith("ConvolutionBackward"):
                reached[-1].positions = math.prod(tensors.ask_node(node, "_input_metadata")[0].shape[2:])
        for facts in reached[: max(intact - 1, 0)]:
            facts.is_finished = True
        self._last_layer = reached[-1].name if reached else ""
        if (passes := sum(facts is reached[0] for facts in reached)) > _MOST_PASSES:
            self.step.input = []
            self.step.why_unknown = f"the graphs of {passes:,} passes through the model are kept, and more may follow"

    def _read_running_layers(self) -> None:
        """What their frames hold besides, which is all that there is without gradients."""
        if not self._running:
            return
        layer = self._last_layer or self._facts[id(self._running[-1].module)].name or name_of(type(self._model))
        start = next(index for index, call in enumerate(self._calls) if call is self._running[0])
        for call in self._calls[start:]:
            for tensor in _tensors_in(call.locals.values()):
                self._place(tensor, layer)

    def _read_parameters(self) -> None:
        step = self.step
        trained = [one for one in self._parameters if tensors.ask(one, "requires_grad")]
        step.trained = {id(one): tensors.shown_bytes(one) for one in trained}
        step.trained_bytes = sum(step.trained.values())
        step.largest_parameter_bytes = max(step.trained.values(), default=0)
        step.missing_gradient_bytes = sum(step.trained[id(one)] for one in trained if tensors.gradient_of(one) is None)
        floats = [one for one in self._parameters if tensors.ask(one, "dtype").is_floating_point]
        if floats:
            step.element_bytes = tensors.ask(max(floats, key=tensors.shown_bytes), "element_size")
        if _CAST_WEIGHTS in step.layers:
            step.element_bytes = 3  # autocast keeps some tensors in fp32

    def _read_settings(self) -> None:
        step, functions = self.step, {call.function for call in self._calls}
        step.is_generating = "generate" in functions
        # `no_grad` has ended by now. It shows in results without a graph, if a layer has made any that are still held.
        first = next((facts for facts in step.modules if facts.is_trained and facts.weights), None)
        failed_at_once = not self._running or self._facts[id(self._running[-1].module)] is first
        has_results = not failed_at_once and any(held for layer, held in step.layers.items() if layer != _INPUT)
        may_train = not has_results and _core.attributes_of(self._model).get("training") is True
        step.is_training = bool(self._graph) or (
            may_train and not step.is_generating and "decorate_context" not in functions
        )
        step.is_checkpointed = "checkpoint" in functions or any(
            _core.attributes_of(module).get("gradient_checkpointing") is True for module in self._modules
        )
        config = self._config
        attention = _core.attributes_of(config).get("_attn_implementation_internal")
        step.has_eager_attention = config is None or (type(attention) is str and attention == "eager")
        values = [value for call in self._running for value in call.locals.values()]
        values += [inner for value in values if type(value) is dict and len(value) < 100 for inner in value.values()]
        if any(base_named(value, "transformers.Cache") for value in values):
            heads = number_in(config, "num_attention_heads", "n_head") or 1
            width = number_in(config, "head_dim") or number_in(config, "hidden_size", "n_embd", "d_model") / heads
            longest = max(number_in(call.locals.get("generation_config"), "max_length") for call in self._calls)
            tokens = max(longest, math.prod(step.input[1:2]))
            layers = number_in(config, "num_hidden_layers", "n_layer", "num_layers")
            step.cache_values = 2 * layers * (number_in(config, "num_key_value_heads") or heads) * width * tokens


def read_failed_step(tracebacks: list[types.TracebackType | None], variables: list[Any], device: str) -> FailedStep:
    """The tracebacks are those of a chain of errors, the outermost first."""
    calls = _calls_in(tracebacks)
    values = [value for call in calls for value in call.locals.values()]
    graph = _graph_of(_tensors_in(values))
    model = next((call.module for call in calls if call.module is not None and _weights_bytes(call.module)), None)
    if model is None:
        # In the loss, the backward pass or the update. The model is the one whose parameters take part.
        used = {id(leaf) for node in graph for leaf in _leaves_of(node)} | set(map(id, _tensors_in(values)))
        candidates = [value for value in [*values, *variables] if modules.is_module(value)]
        model = max(candidates, key=lambda one: _weights_bytes(one, used), default=None)
        if model is None or not _weights_bytes(model, used):
            step = FailedStep()
            for node in graph:
                for tensor in filter(tensors.is_tensor, tensors.saved_by(node)):
                    step.layers[_OUTSIDE] += tensors.storages_of(tensor)
            return step
    step = _StepReader(model, calls, graph, device).read(variables)
    if not graph and not any(call.function in ("_call_impl", "forward") for call in calls):
        step.why_unknown = "no batch was under way"
        step.is_training = any(base_named(call.locals.get("self"), "torch.Optimizer") for call in calls)
    if graph and not tensors.shows_saved_tensors():
        step.hides_activations = True
        step.why_unknown = "this version of PyTorch does not show what the graph has saved, so that counts as other"
    return step
