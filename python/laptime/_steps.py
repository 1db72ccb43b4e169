"""Times the steps of PyTorch and Keras, and so of Hugging Face and Lightning, in every recorded process.

This finds the places, and src/collect/python/step_hooks.h does the timing.
"""

from __future__ import annotations

import functools
import os
import sys
from types import SimpleNamespace

from laptime import _core
from laptime._hooks import observe_calls, when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from laptime._frameworks.tensor_census import TensorCensus

_is_watching = False
_census: TensorCensus | None = None


def take_census(census: TensorCensus | None) -> None:
    """From now on it is shown each model and each optimizer."""
    global _census
    _census = census
    _core.forget_models()


def watch() -> None:
    """From now on, and also once a framework is imported later."""
    global _is_watching
    if _is_watching or os.environ.get("LAPTIME_STEPS") == "0":
        return
    _is_watching = True
    for name, follow in {
        "torch": _follow_torch,
        "transformers.generation.stopping_criteria": lambda module: _core.time_tokens(module.StoppingCriteriaList),
        "safetensors.torch": lambda module: _time_saving(module, "serialize_file"),
        "keras.src.callbacks.callback_list": _follow_keras,
        "keras.src.saving.saving_lib": lambda module: _time_saving(module, "save_model", "save_weights_only"),
    }.items():
        when_imported(name, functools.partial(_attempt, follow))


def _attempt(follow: Callable[[Any], None], module: Any) -> None:
    """A release that has moved these names has no steps, and runs on. So does a test's mock."""
    try:  # noqa: SIM105 (contextlib takes long to import)
        follow(module)
    except Exception:
        pass


def _time_saving(module: Any, *names: str) -> None:
    for name in names:
        setattr(module, name, _core.timed_save(getattr(module, name)))


def _follow_torch(torch: Any) -> None:
    if not isinstance(torch.nn.Module, type):
        return
    precisions = {torch.float64: "fp64", torch.float32: "fp32", torch.bfloat16: "bf16", torch.float16: "fp16"}
    parts = SimpleNamespace(
        tensor_type=torch.Tensor,
        optimizer_type=torch.optim.Optimizer,
        token_types=(torch.int64, torch.int32),
        precisions=precisions,
        is_grad_enabled=torch.is_grad_enabled,
        is_autocast_enabled=torch.is_autocast_enabled,
        autocast_type=getattr(torch, "get_autocast_dtype", None),
        set_frame_hook=torch._C._dynamo.eval_frame.set_eval_frame,
        describe_model=functools.partial(_describe_model, torch, precisions),
        has_compiled_update=False,
    )
    is_compiling = torch.compiler.is_compiling

    def after_update(optimizer: object, _arguments: object, _keywords: object) -> None:
        # torch.compile traces an optimizer's hooks. It replays an assignment, where a call would break the graph.
        if is_compiling():
            parts.has_compiled_update = True
        else:
            _core.note_update(optimizer)
            if _census is not None:
                _attempt(_census.note_optimizer, optimizer)

    _core.time_torch(parts)
    _core.for_each_subclass(torch.nn.Module, _core.time_module_calls)
    _core.for_each_subclass(torch.utils.data.dataloader._BaseDataLoaderIter, _core.time_loading)
    sys.modules["torch.optim.optimizer"].register_optimizer_step_post_hook(after_update)
    torch.autograd._engine_run_backward = _core.timed_backward(torch.autograd._engine_run_backward)
    _time_saving(torch.serialization, "_save")


def _describe_model(torch: Any, precisions: dict[Any, str], model: Any) -> tuple[str, bool, float, float] | None:
    """Its precision, whether it is on a GPU, and its FLOPs. None if it is no model."""
    first = next(model.parameters(), None)
    if first is None or torch.utils.data.get_worker_info() is not None:
        return None
    if _census is not None:
        _attempt(_census.note_model, model)
    on_gpu = first.device.type == "cuda"
    precision = precisions.get(first.dtype, "")
    if precision == "fp32" and on_gpu and torch.get_float32_matmul_precision() != "highest":
        precision = "tf32"
    try:
        return precision, on_gpu, *_transformer_flops(torch, model)
    except Exception:
        return precision, on_gpu, 0, 0


def _transformer_flops(torch: Any, model: Any) -> tuple[float, float]:
    """Those of a token's forward pass, and of its attention to each other token, as in the PaLM paper's MFU.

    Only for a dense Hugging Face model that is whole, in one piece on one device, and trained in all its weights.
    """
    pretrained = sys.modules["transformers.modeling_utils"].PreTrainedModel
    inner = next(module for module in model.modules() if isinstance(module, pretrained))
    config, settings = inner.config, vars(inner.config)
    embeddings = (module for module in model.modules() if isinstance(module, torch.nn.Embedding))
    layers = set(model.modules()) - set(embeddings)
    weights = [weight for layer in layers for weight in layer.parameters(recurse=False) if weight.ndim > 1]
    has_experts = any("expert" in key and isinstance(value, int) and value > 1 for key, value in settings.items())
    is_plain = not settings.get("is_encoder_decoder") and not has_experts
    is_whole = all(
        weight.requires_grad and weight.ndim == 2 and type(weight) is torch.nn.Parameter for weight in weights
    )
    if not (is_plain and is_whole and len({weight.device for weight in weights}) == 1):
        return 0, 0
    return 2 * sum(weight.numel() for weight in weights), 4 * config.num_hidden_layers * config.hidden_size


class _KerasLoop:
    """One of `fit`, `evaluate` and `predict`, which tell their callbacks of each batch."""

    def __init__(self, is_training: bool) -> None:
        self._is_training = is_training
        self._first = 0
        self._batches: Any = None

    def begin(self, _callbacks: object, batch: int, *_logs: object, **_named: object) -> None:
        self._first = batch
        if batch == 0:
            # Callbacks are not told the size of a batch, but their caller knows it.
            adapter = getattr(sys._getframe(2).f_locals.get("epoch_iterator"), "data_adapter", None)
            self._batches = [
                getattr(adapter, name, None) for name in ("batch_size", "num_batches", "partial_batch_size")
            ]
        _core.begin_step()

    def end(self, _callbacks: object, batch: int, *_logs: object, **_named: object) -> None:
        size, number, last_size = self._batches or (None, None, None)
        count = max(min(batch + 1, number or batch + 1) - self._first, 1)
        missing = size - last_size if size and last_size and number and batch + 1 >= number else 0
        _core.end_step(self._is_training, count, int(size * count - missing) if size else None)


def _follow_keras(module: Any) -> None:
    for mode in ("train", "test", "predict"):
        loop = _KerasLoop(is_training=mode == "train")
        observe_calls(module.CallbackList, f"on_{mode}_batch_begin", loop.begin)
        observe_calls(module.CallbackList, f"on_{mode}_batch_end", loop.end)
