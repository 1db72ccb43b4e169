"""Shows the sampler a task of asyncio's, from which it learns to read the program's."""

from __future__ import annotations

import functools
from contextlib import suppress

from laptime import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable
    from types import ModuleType


class _IdleLoop:
    """Runs nothing, and unlike a real one opens no files."""

    def get_debug(self) -> bool:
        return False

    def call_soon(self, *_arguments: object, **_options: object) -> None:
        pass

    def call_exception_handler(self, _context: object) -> None:
        pass


async def _wait(awaited: Awaitable[object]) -> None:
    await awaited


@functools.cache
def learn(asyncio: ModuleType) -> None:
    """If that fails, an event loop's waiting stays on the line that runs the loop."""
    with suppress(AttributeError, TypeError, RuntimeError):
        loop, tasks = _IdleLoop(), asyncio.tasks
        registry = getattr(tasks, "_all_tasks" if hasattr(tasks, "_all_tasks") else "_scheduled_tasks").data
        future = asyncio.Future(loop=loop)
        coroutine = _wait(_wait(future))
        try:
            coroutine.send(None)
            # With a name, so that it takes none of the numbers of the program's tasks.
            task = tasks._CTask(coroutine, loop=loop, name="laptime")
            _core.learn_task_layout(task, loop, coroutine, future, tasks._GatheringFuture, registry)
        finally:
            coroutine.close()
