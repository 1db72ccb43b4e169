"""`record` and `lap`."""

from __future__ import annotations

import functools
import os
import sys

from laptime import _core, _jit_names
from laptime._counters import admit_gpu_tool, checked_counters
from laptime._mode import Mode, ModeOptions
from laptime._session import Session, say

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator, Iterable
    from types import TracebackType
    from typing import Any, Self, TypeVar

    from laptime._track.live import Trackings

    Function = TypeVar("Function", bound=Callable[..., Any])


class record:
    """Records this process and its children while the `with` block runs.

    `path` is the folder to make, by default one in `LAPTIME_DIR`. `interval` is the seconds between samples.
    `trace` records every Python call too: of the modules in `include` and not in `exclude`, down to `depth`, and with
    `c_calls` those of C functions.
    `profile` samples lines and native code, `profile_rate` times a second, and times the operators of PyTorch,
    TensorFlow and JAX.
    `counters` names events to count for each lap, and in a profile for each of PyTorch's operators.
    `track` names the trackers to log to: "mlflow", "wandb" or "tensorboard".
    Afterwards `.path` is where the recording went, or None if it could not be written.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        interval: float | None = None,
        trace: bool = False,
        include: str | Iterable[str] = (),
        exclude: str | Iterable[str] = (),
        depth: int | None = None,
        c_calls: bool = False,
        profile: bool = False,
        profile_rate: float | None = None,
        counters: str | Iterable[str] = (),
        track: str | Iterable[str] = (),
    ) -> None:
        if not trace and (include or exclude or depth is not None or c_calls):
            raise ValueError("include, exclude, depth and c_calls choose what is traced; add trace=True")
        if not profile and profile_rate is not None:
            raise ValueError("profile_rate is that of a profile; add profile=True")
        self._counters = checked_counters(counters) if counters else ""
        self._trackers: list[str] = []
        if track:
            from laptime._track.live import checked_trackers

            self._trackers = checked_trackers(track)
        self._modes: list[ModeOptions] = []
        if profile:
            self._modes.append(ModeOptions("profile", rate=profile_rate, counters=self._counters))
            _jit_names.collect()
        if trace:
            self._modes.append(ModeOptions("trace", include=include, exclude=exclude, depth=depth, c_calls=c_calls))
        if interval is not None:
            _core.check_interval(interval)
        self.path: str | None = None
        self._wanted = None if path is None else os.fsdecode(path)
        self._interval = interval
        self._sessions: list[tuple[Session, list[Mode | Trackings]]] = []

    def __enter__(self) -> Self:
        if _core.names_gpu_counter(self._counters):
            admit_gpu_tool(self._counters)
        taken = self._wanted is not None and os.path.lexists(self._wanted)
        title = os.path.basename(sys.argv[0]) if sys.argv and not sys.argv[0].startswith("-") else ""
        if title == "ipykernel_launcher.py":
            title = os.path.basename(os.environ.get("JPY_SESSION_NAME", "")) or "notebook"
        session = Session(self._wanted, title or "python", self._interval, counters=self._counters)
        modes: list[Mode | Trackings] = []
        self._sessions.append((session, modes))
        self.path = session.path
        if taken and self.path is not None:
            say(f"{self._wanted} exists already and is never overwritten; recording to {self.path} instead")
        try:
            if self._trackers and self.path is not None:
                from laptime._track.live import Trackings

                modes.append(Trackings(self._trackers, self.path, say))
            for options in self._modes:
                modes.append(Mode(self.path, options))
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        session, modes = self._sessions.pop()
        try:
            while modes:
                modes.pop().end()
        finally:
            session.stop(_core.status_of(error))
        if self._trackers and session.path is not None:
            from laptime._track.live import log_afterwards

            log_afterwards(self._trackers, session.path)


class lap(_core.Region):
    """Measures a `with` block, or each call of a decorated function.

    After the block it has `status`, `wall_s`, `cpu_s`, `peak_memory_bytes`, `read_bytes`, `write_bytes` and
    `gpu_peak_tensor_bytes`. When nothing records, it measures only the first two, and the others are None.
    """

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f'a lap\'s name must be text, as in laptime.lap("load"), not {type(name).__name__}')
        super().__init__(name)
        self._name = name

    def __call__(self, function: Function) -> Function:
        return functools.wraps(function)(_wrap(function, self._name))  # type: ignore[return-value]


def _wrap_call(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """A lap in a plain function is known to hold its thread, so a generator's steps go through this too."""

    def call_in_lap(*args: Any, **kwargs: Any) -> Any:
        with lap(name):
            return function(*args, **kwargs)

    return call_in_lap


def _iterate_in_laps(generator: Generator[Any, Any, Any], name: str) -> Generator[Any, Any, Any]:
    """A lap for each step, so that the consumer's time stays out."""
    send, throw = _wrap_call(generator.send, name), _wrap_call(generator.throw, name)
    resume = send
    value: Any = None
    while True:
        try:
            item = resume(value)
        except StopIteration as end:
            return end.value
        try:
            resume, value = send, (yield item)
        except BaseException as error:
            resume, value = throw, error


def _wrap(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """The lap covers the work, which for a coroutine or generator comes after the call."""
    import inspect

    async def await_in_lap(*args: Any, **kwargs: Any) -> Any:
        with lap(name):
            return await function(*args, **kwargs)

    def iterate_in_lap(*args: Any, **kwargs: Any) -> Any:
        return (yield from _iterate_in_laps(function(*args, **kwargs), name))

    if inspect.isasyncgenfunction(function):
        raise TypeError("laptime.lap can't decorate an async generator; use `with laptime.lap(...)` inside it")
    if inspect.iscoroutinefunction(function):
        return await_in_lap
    return iterate_in_lap if inspect.isgeneratorfunction(function) else _wrap_call(function, name)
