"""Reads a notebook file."""

from __future__ import annotations

import json
import os
from typing import Any

_LARGEST_BYTES = 1 << 30


def read_notebook(path: str) -> dict[str, Any]:
    """Raises ValueError with one line for the user."""
    if os.path.getsize(path) > _LARGEST_BYTES:
        raise ValueError(f"{path} is larger than 1 GiB; clear its outputs")
    with open(path, "rb") as file:
        try:
            # From bytes, so that a byte-order mark or UTF-16 is recognised.
            notebook = json.loads(file.read())
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path} is not a notebook: its JSON is broken ({error}); save it again") from None
    if not isinstance(notebook, dict) or not isinstance(notebook.get("cells", notebook.get("worksheets")), list):
        raise ValueError(f"{path} is not a notebook: it has no list of cells; save it again from Jupyter")
    return notebook
