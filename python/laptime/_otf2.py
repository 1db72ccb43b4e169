"""Finds libotf2 inside its makers' Python package, without importing that."""

from __future__ import annotations

import importlib.util
from pathlib import Path


def otf2_library() -> str:
    """Empty if the package is missing; the system's library is tried then."""
    spec = importlib.util.find_spec("_otf2")
    folders = (spec and spec.submodule_search_locations) or []
    return next((str(file) for folder in folders for file in Path(folder).glob("_otf2*.so")), "")
