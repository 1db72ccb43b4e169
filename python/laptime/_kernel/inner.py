"""The kernel inside the wrapper."""

from __future__ import annotations

import ctypes
import os
import signal
import tempfile
from typing import Any

import zmq
from jupyter_client.manager import KernelManager
from jupyter_client.session import Session

from laptime._kernel.specs import find_wrappable, spec_manager
from laptime._session import WRAPPED_VARIABLE

_START_PATIENCE_S = 120
_SET_PARENT_DEATH_SIGNAL = 1
_LIBC = ctypes.CDLL(None)


def _die_with_parent() -> None:
    """Jupyter kills the wrapper to be rid of the kernel, which has a process group of its own."""
    _LIBC.prctl(_SET_PARENT_DEATH_SIGNAL, ctypes.c_ulong(signal.SIGKILL))


class InnerKernel:
    """It has the wrapper's key, so that messages pass through with their signatures."""

    def __init__(self, name: str, session: Session, *, encrypted: bool) -> None:
        if "curve" not in str(find_wrappable(name).metadata.get("supported_encryption")).lower() and encrypted:
            raise ValueError(f"this connection is encrypted, and kernel {name} can't be; start that kernel by itself")
        self.name = name
        self._folder = tempfile.TemporaryDirectory(prefix="laptime-")
        own_session = Session(key=session.key, signature_scheme=session.signature_scheme)
        self._manager = KernelManager(
            kernel_name=name,
            kernel_spec_manager=spec_manager(),
            session=own_session,
            connection_file=os.path.join(self._folder.name, "kernel.json"),
            **({"transport_encryption": "required"} if encrypted else {}),
        )
        self._manager.start_kernel(env=os.environ | {WRAPPED_VARIABLE: "1"}, preexec_fn=_die_with_parent)
        # One identity on both, since a kernel asks for input at the address that the request came from.
        identity = own_session.bsession
        self.sockets: dict[str, zmq.Socket[bytes]] = {
            "shell": self._manager.connect_shell(identity),
            "stdin": self._manager.connect_stdin(identity),
            "control": self._manager.connect_control(),
            "iopub": self._manager.connect_iopub(),
        }
        for socket in self.sockets.values():
            socket.setsockopt(zmq.RECONNECT_IVL, 20)
        session.session = self._wait_until_ready(own_session)

    def _wait_until_ready(self, session: Session) -> str:
        """Until a request's status has come over iopub, whose first messages are lost while it connects.

        Returns the session id that the kernel signs its messages with.
        """
        shell, iopub = self.sockets["shell"], self.sockets["iopub"]
        for _ in range(_START_PATIENCE_S):
            request: Any = session.send(shell, "kernel_info_request")
            while not shell.poll(100):
                if (ending := self.ending()) is not None:
                    raise OSError(f"kernel {self.name} {ending} while starting; try it without laptime")
            shell.recv_multipart()
            while iopub.poll(500):
                message: Any = session.recv(iopub)[1]
                is_answer = message["parent_header"].get("msg_id") == request["header"]["msg_id"]
                if is_answer and message["content"].get("execution_state") == "idle":
                    return str(message["header"]["session"])
        raise OSError(f"kernel {self.name} answers requests but publishes no status; try it without laptime")

    def ending(self) -> str | None:
        """How it ended, or None while it runs."""
        code = self._manager.provisioner.process.poll()  # type: ignore[union-attr]
        if code is None:
            return None
        return f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"

    def interrupt(self) -> None:
        self._manager.interrupt_kernel()

    def close(self) -> None:
        for socket in self.sockets.values():
            socket.close(linger=0)
        if self.ending() is None:
            self._manager.shutdown_kernel()
        else:
            self._manager.cleanup_resources()
        self._folder.cleanup()
