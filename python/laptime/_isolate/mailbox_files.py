"""The two files that the state and the reply travel in."""

from __future__ import annotations

import os
import shutil
import tempfile

from laptime import _core


class Mailbox:
    """In memory, or in a new folder inside `disk`. They go by path, since launchers may close descriptors."""

    def __init__(self, disk: str | None) -> None:
        self.folder = ""
        self._descriptors: list[int] = []
        if disk is None:
            self._descriptors = [_core.memory_file(), _core.memory_file()]
            self.state, self.reply = (f"/proc/{os.getpid()}/fd/{number}" for number in self._descriptors)
            return
        try:
            self.folder = os.path.abspath(tempfile.mkdtemp(prefix=".laptime-state-", dir=disk))
            self.state, self.reply = os.path.join(self.folder, "state"), os.path.join(self.folder, "reply")
            for path in (self.state, self.reply):
                os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        except OSError as error:
            self.close()
            raise OSError(f"cannot write to {disk} ({error.strerror}); give --disk another folder") from None

    def drop_state(self) -> None:
        """Frees its memory, before the reply needs more."""
        if len(self._descriptors) == 2:
            os.close(self._descriptors.pop(0))

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)
