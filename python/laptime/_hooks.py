"""Ways to act when the program imports a module, or calls a function. Each returns what undoes it."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    Undo = Callable[[], None]


class _ImportWatch:
    """It stays on the list of finders, since taking it off could make another thread skip one."""

    def __init__(self) -> None:
        self.actions: dict[str, list[Callable[[ModuleType], None]]] = {}

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not self.actions.get(name):
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        loader: Any = spec and spec.loader
        # A loader for one file is this module's alone.
        if hasattr(loader, "get_filename") and getattr(loader, "name", None) == name:
            execute = loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                vars(loader).pop("exec_module", None)
                execute(module)
                for action in self.actions.pop(name, []):
                    action(module)

            loader.exec_module = execute_and_act
        return spec


_watch = _ImportWatch()


def when_imported(name: str, action: Callable[[ModuleType], None]) -> Undo:
    """At once, if it is imported already."""
    if (module := sys.modules.get(name)) is not None:
        action(module)
        return lambda: None
    if _watch not in sys.meta_path:
        sys.meta_path.insert(0, _watch)
    actions = _watch.actions.setdefault(name, [])
    actions.append(action)
    return lambda: actions.remove(action) if action in actions else None


def observe_calls(owner: type, name: str, action: Callable[..., None]) -> Undo:
    """`action` gets the arguments of each call of the method first. Its errors never reach the program."""
    import functools

    method = getattr(owner, name)

    @functools.wraps(method)
    def observe_and_call(*args: Any, **kwargs: Any) -> Any:
        try:  # noqa: SIM105 (the action may look at its caller's frame)
            action(*args, **kwargs)
        except Exception:
            pass
        return method(*args, **kwargs)

    setattr(owner, name, observe_and_call)
    return lambda: setattr(owner, name, method) if getattr(owner, name) is observe_and_call else None


def _trampoline(*args: Any, _laptime_target: Callable[..., Any], **kwargs: Any) -> Any:
    return _laptime_target(*args, **kwargs)


def before_call(owner: object, name: str, action: Callable[[], None]) -> Undo:
    """A plain function is patched in place, so that those who have imported it by name are caught too."""
    import functools
    from types import FunctionType

    function = original = getattr(owner, name)

    @functools.wraps(function)
    def act_and_call(*args: Any, **kwargs: Any) -> Any:
        action()
        return original(*args, **kwargs)

    if type(function) is not FunctionType or function.__closure__ is not None:
        setattr(owner, name, act_and_call)
        return lambda: setattr(owner, name, function) if getattr(owner, name) is act_and_call else None

    original = FunctionType(function.__code__, function.__globals__, name, function.__defaults__)
    original.__kwdefaults__ = function.__kwdefaults__
    function.__kwdefaults__, function.__code__ = {"_laptime_target": act_and_call}, _trampoline.__code__

    def undo() -> None:
        function.__code__, function.__kwdefaults__ = original.__code__, original.__kwdefaults__

    return undo
