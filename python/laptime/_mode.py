"""What a trace and a profile have in common."""

from __future__ import annotations

import os

from laptime._children import admit_new_interpreters


class Mode:
    """Begins at once, or joins the one that is under way. If it can't, it says why and the program runs on."""

    def __init__(self) -> None:
        self.is_recorded = False
        self._owned: str | None = None
        self._pid = os.getpid()

    def end(self) -> None:
        owned, self._owned = self._owned, None
        # A forked child may leave the same `with` block.
        if owned is not None and os.getpid() == self._pid:
            self._end_own(owned)

    def _own(self, recording: str) -> None:
        self._owned = recording
        self._dismiss_interpreters = admit_new_interpreters()

    def _end_own(self, recording: str) -> None:
        raise NotImplementedError
