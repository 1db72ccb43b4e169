"""Asks PyTorch for the storages of tensors and of autograd's nodes. All of it runs under `without_overrides`."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from laptime import _core
from laptime._variables.buffers import HOST, Buffer, Contents, Reader, group_of
from laptime._variables.classes import bases_of, members_of, public_name

_GRADIENTS = group_of("gradients")
_SPARSE_PARTS = {
    "torch.sparse_coo": ("_indices", "_values"),
    **dict.fromkeys(("torch.sparse_csr", "torch.sparse_bsr"), ("crow_indices", "col_indices", "values")),
    **dict.fromkeys(("torch.sparse_csc", "torch.sparse_bsc"), ("ccol_indices", "row_indices", "values")),
}


@contextlib.contextmanager
def without_overrides() -> Iterator[None]:
    """Keeps the user's `__torch_function__` and `__torch_dispatch__` out, of subclasses and of modes alike."""
    with contextlib.ExitStack() as stack:
        if native := _core.attributes_of(sys.modules.get("torch")).get("_C"):  # a lazy module would load now
            stack.enter_context(native.DisableTorchFunction())
            stack.enter_context(native._DisableTorchDispatch())
            stack.enter_context(sys.modules["torch"].no_grad())
        yield


def _base() -> Any:
    return sys.modules["torch"].Tensor.__base__


def is_tensor(value: object) -> bool:
    return issubclass(type(value), _base())


def ask(tensor: Any, name: str) -> Any:
    """A property, or a method without arguments, as the C++ class has it."""
    member = getattr(_base(), name)
    return member(tensor) if callable(member) else member.__get__(tensor)


def dispatches(cls: type) -> bool:
    """Such a subclass may answer for its own sizes and device, whatever is switched off."""
    torch = sys.modules["torch"]
    return (
        cls is not torch.Tensor
        and cls is not torch.nn.Parameter
        and any(
            "__torch_dispatch__" in members_of(base) and public_name(base) != "torch.Tensor" for base in bases_of(cls)
        )
    )


def shape_of(tensor: Any) -> list[int]:
    return [] if dispatches(type(tensor)) or ask(tensor, "is_nested") else list(ask(tensor, "shape"))


def shown_bytes(tensor: Any) -> int:
    return 0 if dispatches(type(tensor)) else int(ask(tensor, "numel") * ask(tensor, "element_size"))


def device_of(storage: Any) -> str:
    return HOST if storage.device.type == "cpu" else str(storage.device)


def storages_of(tensor: Any) -> list[Any]:
    """Without those that have no memory, as on the device meta or in a wrapper around other tensors."""
    if not dispatches(type(tensor)) and (parts := _SPARSE_PARTS.get(str(ask(tensor, "layout")))):
        return [storage for part in parts for storage in storages_of(ask(tensor, part))]
    try:
        storage = ask(tensor, "untyped_storage")
        return [storage] if storage.device.type != "meta" and storage.data_ptr() else []
    except RuntimeError:
        return []


def gradient_of(tensor: Any) -> Any:
    return ask(tensor, "grad") if ask(tensor, "is_leaf") or ask(tensor, "retains_grad") else None


def node_of(tensor: Any) -> Any:
    try:
        return ask(tensor, "grad_fn")
    except RuntimeError:  # a view whose base has changed in a way that autograd forbids
        return None


def _buffers(tensor: Any) -> list[tuple[str, int, int, int]]:
    shown = shown_bytes(tensor) or sys.maxsize
    return [(device_of(storage), storage.data_ptr(), storage.nbytes(), shown) for storage in storages_of(tensor)]


def tensor_reader(_base: Any) -> Reader:
    def read(tensor: Any) -> Contents:
        buffers: list[Buffer] = [*_buffers(tensor)]
        if (gradient := gradient_of(tensor)) is not None:
            buffers += [(*buffer, _GRADIENTS) for buffer in _buffers(gradient)]
        return buffers, [node_of(tensor)], None

    return read


def storage_reader(base: Any) -> Reader:
    def read(storage: Any) -> Contents:
        if type(storage) is not sys.modules["torch"].UntypedStorage or storage.device.type == "meta":
            return [], [], None
        return [(device_of(storage), base.data_ptr(storage), base.nbytes(storage), base.nbytes(storage))], [], None

    return read


def node_base(cls: type) -> Any:
    """The C++ class of a node of the autograd graph. The built-in ones have no base in common."""
    base = bases_of(cls)[-2:][0]
    return base if {"next_functions", "_sequence_nr"} <= members_of(base).keys() and "torch" in sys.modules else None


def ask_node(node: Any, name: str) -> Any:
    member = members_of(node_base(type(node)))[name]
    return member(node) if callable(member) else member.__get__(node)


def nodes_before(node: Any) -> list[Any]:
    return [before for before, _ in ask_node(node, "next_functions") if before is not None]


def leaf_of(node: Any) -> Any:
    return ask_node(node, "variable") if public_name(type(node)).endswith(".AccumulateGrad") else None


def shows_saved_tensors() -> bool:
    """Older versions can only unpack them, which may run a hook or a checkpoint."""
    return hasattr(sys.modules["torch"]._C._autograd.SavedTensor, "data")


def saved_by(node: Any) -> list[Any]:
    """Tensors, or what a hook or a checkpoint has packed in their place. Nothing is unpacked."""
    saved = []
    for name in members_of(node_base(type(node))) if shows_saved_tensors() else ():
        if name.startswith("_raw_saved_"):
            with contextlib.suppress(RuntimeError):  # the backward pass has freed it, or a hook in C++ has it
                found = ask_node(node, name)
                saved += [one.data for one in (found if type(found) is tuple else [found]) if one is not None]
    return [one for one in saved if one is not None]


def node_reader(_base: Any) -> Reader:
    return lambda node: ([], [*nodes_before(node), *saved_by(node), leaf_of(node)], None)
