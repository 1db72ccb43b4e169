"""Runs a notebook for `laptime run`, in a kernel that loads the extension. The file is not changed."""

from __future__ import annotations

import asyncio
import json
import os
import re
import signal
import sys
import tempfile
import warnings
from typing import Any, TextIO

import nbformat
from jupyter_client.kernelspec import KernelSpecManager, NoSuchKernel
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError

from laptime._kernel.specs import LOAD_EXTENSION
from laptime._notebook.document import read_notebook
from laptime._session import QUIET_VARIABLE, say

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def _write(stream: TextIO, text: str) -> None:
    stream.write(text if stream.isatty() else _COLOUR.sub("", text))
    stream.flush()


class _Client(NotebookClient):
    """Prints the cells' text as it comes, and keeps no output."""

    def output(self, outs: list[Any], msg: dict[str, Any], display_id: str | None, cell_index: int) -> None:
        content = msg["content"]
        if msg["msg_type"] == "stream":
            _write(sys.stderr if content["name"] == "stderr" else sys.stdout, content["text"])
        elif msg["msg_type"] == "error":
            _write(sys.stderr, "\n".join(content["traceback"]) + "\n")
        elif msg["msg_type"] in ("execute_result", "display_data") and "text/plain" in content["data"]:
            _write(sys.stdout, content["data"]["text/plain"] + "\n")


def _choose_kernel(notebook: nbformat.NotebookNode) -> tuple[str, bool]:
    """The kernel's name, and whether it is IPython's."""
    wanted = notebook.metadata.get("kernelspec", {})
    name = wanted.get("name") or "python3"
    specs = KernelSpecManager()
    try:
        return name, any("ipykernel" in word for word in specs.get_kernel_spec(name).argv)
    except NoSuchKernel:
        if wanted.get("language", "python").lower() != "python":
            raise ValueError(f"the notebook's kernel {name} is not installed; see `jupyter kernelspec list`") from None
    say(f"the notebook's kernel {name} is not installed, so it runs on python3")
    return "python3", True


def _load(path: str) -> nbformat.NotebookNode:
    try:
        with warnings.catch_warnings(action="ignore"):
            notebook: nbformat.NotebookNode = nbformat.reads(json.dumps(read_notebook(path)), as_version=4)
    except (nbformat.ValidationError, AttributeError, KeyError, TypeError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"{path} is not a valid notebook ({reason}); save it again from Jupyter") from None
    return notebook


async def _run_cells(client: _Client, manager: AsyncKernelManager) -> int:
    """Returns an exit code, or minus the signal to end by."""
    received: list[int] = []
    stopping: list[asyncio.Future[None]] = []

    # The kernel has a session of its own, so the terminal's signals stop here.
    def pass_on(number: int) -> None:
        stopping.append(asyncio.ensure_future(manager.signal_kernel(signal.SIGKILL if received else number)))
        received.append(number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, pass_on, number)
    try:
        for index, cell in enumerate(client.nb.cells):
            if not received:
                await client.async_execute_cell(cell, index)
    except CellExecutionError:
        return -received[0] if received else 1
    except DeadKernelError:
        code = await manager.provisioner.poll() if manager.provisioner is not None else None
        return -received[0] if received else code or 1
    return -received[0] if received else 0


async def _execute(path: str, sockets: str) -> int:
    notebook = _load(path)
    name, is_ipython = _choose_kernel(notebook)
    options: dict[str, Any] = {}
    arguments = []
    if is_ipython:
        # Unix sockets in a private folder, since other users of a shared node can reach a TCP port.
        options = {"transport": "ipc", "ip": os.path.join(sockets, "kernel")}
        arguments = [
            LOAD_EXTENSION,
            "--IPKernelApp.capture_fd_output=False",
        ]
    else:
        say(f"kernel {name} is not IPython, so the notebook is recorded as a whole, without its cells")
    manager = AsyncKernelManager(kernel_name=name, **options)
    folder = os.path.dirname(os.path.abspath(path))
    client = _Client(notebook, km=manager, timeout=None, record_timing=False, extra_arguments=arguments)
    client.reset_execution_trackers()
    async with client.async_setup_kernel(cwd=folder, env=os.environ | {QUIET_VARIABLE: "1"}, cleanup_kc=True):
        return await _run_cells(client, manager)


def main(path: str) -> int:
    try:
        # A socket's path may have only 107 bytes.
        short = None if len(os.fsencode(tempfile.gettempdir())) < 64 else "/tmp"
        with tempfile.TemporaryDirectory(prefix="laptime-", dir=short) as sockets:
            code = asyncio.run(_execute(path, sockets))
    except (OSError, RuntimeError, ValueError) as error:
        say(str(error))
        return 2 if isinstance(error, ValueError) else 1
    if code < 0:
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    return code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
