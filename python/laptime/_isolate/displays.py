"""An IPython for an isolated cell that uses magics or shows figures. Its displays travel inside the cell's output."""

from __future__ import annotations

import base64
import json
import sys
import types
from typing import Any

from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config


def _as_json(value: object) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


class _Publisher(DisplayPublisher):
    mark = ""

    def _send(self, **message: Any) -> None:
        sys.stdout.flush()
        if sys.__stdout__ is not None:
            print(self.mark + json.dumps(message, default=_as_json), file=sys.__stdout__, flush=True)

    def publish(self, data: Any, metadata: Any = None, *_source: Any, **options: Any) -> None:
        self._send(
            data=data, metadata=metadata, transient=options.get("transient"), update=options.get("update", False)
        )

    def clear_output(self, wait: bool = False) -> None:
        self._send(wait=wait)


class _Shell(InteractiveShell):
    def enable_gui(self, gui: str | None = None) -> None:
        """There is no window to keep alive."""


def start_shell(module: types.ModuleType, mark: str) -> InteractiveShell:
    _Publisher.mark = mark
    config = Config({"HistoryManager": {"enabled": False}})
    shell = _Shell.instance(config=config, user_module=module, display_pub_class=_Publisher)
    # Matplotlib may have been loaded with the state, before there was a shell to show its figures.
    if "matplotlib_inline.backend_inline" in sys.modules:
        shell.enable_matplotlib("inline")  # type: ignore[no-untyped-call]
    return shell
